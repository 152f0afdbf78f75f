package hardware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"slipway/internal/host/retry"
)

// Options are those of `slipway prepare`.
type Options struct {
	ConfigPath string
	StateDir   string
	DryRun     bool
	// DeviceWait is how long a declared device may take to appear at boot.
	DeviceWait time.Duration
}

// Result is what Prepare did or, in a dry run, would do.
type Result struct {
	Actions []string `json:"actions"`
	// Pending are the differences that wait for a reboot.
	Pending []Difference `json:"pending"`
}

// Prepare brings the machine to its declared state. If it refuses any part, it touches nothing.
func Prepare(ctx context.Context, options Options) (Result, error) {
	config, err := Load(options.ConfigPath)
	if err != nil {
		return Result{}, err
	}
	r, err := liveRun(config, options.StateDir)
	if err != nil {
		return Result{}, err
	}
	return r.prepare(ctx, options)
}

func (r *run) prepare(ctx context.Context, options Options) (Result, error) {
	result := Result{Actions: []string{}, Pending: []Difference{}}
	if !options.DryRun {
		unlock, err := lock(ctx, r.stateDir)
		defer unlock()
		if r.recordErr = err; errors.Is(err, errBusy) {
			return result, err
		}
	}
	p := r.waitForDevices(ctx, options.DeviceWait)
	if err := p.of(Invalid).err(); err != nil {
		return result, InvalidError{err}
	}
	if r.inService() && (len(p.growth) > 0 || r.kubeletIsStale()) {
		p.checkPods(ctx)
	}
	if err := p.of(Refused).err(); err != nil {
		return result, err
	}
	if len(p.missing) > 0 && !r.inService() {
		lack := "the running kernel lacks the required arguments " + strings.Join(p.missing, " ")
		if reason := r.whyNoReboot(ctx); reason != "" {
			return result, fmt.Errorf("%s, and %s", lack, reason)
		}
		if options.DryRun {
			result.Actions = append(result.Actions, "reboot once, for "+strings.Join(p.missing, " "))
			return result, nil
		}
		if err := r.reboot(ctx); err != nil {
			return result, fmt.Errorf("%s, and the reboot for them failed: %w", lack, err)
		}
		// Success would let kubelet start, and register, in the moments before the machine goes down.
		return result, fmt.Errorf("%s: rebooting once", lack)
	}
	result.Pending = append(result.Pending, p.of(Pending, Missing)...)

	var err error
	if options.DryRun {
		for _, change := range p.of(Change) {
			result.Actions = append(result.Actions, change.action)
		}
	} else {
		err = r.apply(ctx, p, &result)
	}
	if r.kubeletIsStale() || (r.kubelet.running && len(result.Actions) > 0) {
		result.Actions = append(result.Actions, "restart "+r.config.Kubelet.Unit)
		if !options.DryRun {
			r.kubeletErr = r.services.restart(context.WithoutCancel(ctx), r.config.Kubelet.Unit)
		}
	}
	if r.kubeletErr != nil {
		err = errors.Join(err, fmt.Errorf("the Node's capacity may be out of date (%w): restart %s", r.kubeletErr, r.config.Kubelet.Unit))
	}
	return result, err
}

// waitForDevices gives udev time to load drivers and to name interfaces.
func (r *run) waitForDevices(ctx context.Context, limit time.Duration) *plan {
	waiting, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	p := r.look(ctx)
	if len(p.absent) > 0 && !r.inService() && limit > 0 {
		slog.Info(fmt.Sprintf("waiting up to %s for %s to appear", limit, strings.Join(p.absent, ", ")))
		for len(p.absent) > 0 && retry.Sleep(waiting, pollInterval) {
			p = r.look(ctx)
		}
	}
	return p
}

// apply makes the plan's changes, and then looks again.
func (r *run) apply(ctx context.Context, p *plan, result *Result) error {
	changes := p.of(Change)
	var unsaved error
	if len(changes) > 0 {
		// An interface's address must be on disk before vfio-pci makes the interface go.
		r.record.Managed = p.before.with(p.after)
		unsaved = r.save()
	}
	for _, change := range changes {
		if ctx.Err() != nil {
			return fmt.Errorf("stopped before it could %s: run it again, with a longer --timeout", change.action)
		}
		if err := change.apply(ctx); err != nil {
			return errors.Join(err, unsaved)
		}
		result.Actions = append(result.Actions, change.action)
	}
	if len(changes) > 0 {
		if err := r.plan(r.config, p.after).of(Change, Refused, Invalid).err(); err != nil {
			return fmt.Errorf("the changes did not hold: %w", err)
		}
	}
	r.record.Managed = p.after
	return r.save()
}
