// Package apply carries out a plan.
package apply

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/lease"
	"slipway/internal/addons/plan"
)

// cleanupTimeout is how long a run that has ended gets to record its failures, read events and give the Lease back.
const cleanupTimeout = 5 * time.Second

// NotStarted is the report of a run that has applied nothing.
func NotStarted(p *plan.Plan) Report {
	report := Report{Addons: make([]Result, len(p.Addons))}
	for i, addon := range p.Addons {
		report.Addons[i] = Result{Name: addon.Name, Status: Skipped}
	}
	return report
}

// Run applies a plan under the Lease, until the context ends. An add-on that fails stops only those that need it.
func Run(ctx context.Context, client *cluster.Client, p *plan.Plan, leaseDuration time.Duration) Report {
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cleanupTimeout, client.Close) })()
	report := NotStarted(p)
	for again := len(p.Addons) > 0; again; {
		again = false
		err := lease.Hold(ctx, client, leaseDuration, func(ctx context.Context) {
			applyAll(ctx, client, p, report.Addons)
			again = errors.Is(context.Cause(ctx), lease.ErrLost) && !report.Succeeded()
		})
		if err != nil {
			report.Error = err.Error()
		}
	}
	return report
}

func applyAll(ctx context.Context, client *cluster.Client, p *plan.Plan, results []Result) {
	type state struct {
		*Result
		installer *installer
		done      chan struct{}
	}
	states := map[*plan.Addon]state{}
	for i, addon := range p.Addons {
		results[i] = Result{Name: addon.Name, Status: Skipped, Changed: results[i].Changed}
		states[addon] = state{&results[i], newInstaller(client, p, addon), make(chan struct{})}
	}
	var group sync.WaitGroup
	for addon, own := range states {
		group.Go(func() {
			defer close(own.done)
			for _, needed := range addon.After {
				other := states[needed]
				if <-other.done; other.Status == Failed {
					own.Because = append(own.Because, other.Name)
				}
				own.Because = append(own.Because, other.Because...)
			}
			slices.Sort(own.Because)
			if own.Because = slices.Compact(own.Because); len(own.Because) == 0 {
				applyOne(ctx, own.installer, own.Result)
			}
		})
	}
	group.Wait()
	for _, addon := range slices.Backward(p.Addons) {
		if own := states[addon]; own.Status == Ready && own.installer.putOff && len(p.PruningDependants(addon)) > 0 && ctx.Err() == nil {
			conclude(ctx, own.installer, own.Result, own.installer.resumePruning(ctx))
		}
	}
}

func applyOne(ctx context.Context, in *installer, result *Result) {
	start := time.Now()
	err := in.install(ctx)
	result.Seconds = time.Since(start).Round(10 * time.Millisecond).Seconds()
	if conclude(ctx, in, result, err); err == nil {
		in.logf("ready after %gs", result.Seconds)
	}
}

// conclude puts an installer's outcome into its result, and logs a failure.
func conclude(ctx context.Context, in *installer, result *Result, err error) {
	result.Changed = result.Changed || in.changed.Load()
	if err == nil {
		result.Status = Ready
		return
	}
	result.Status, result.Error, result.Unapplied = Failed, err.Error(), in.unapplied
	if errors.Is(context.Cause(ctx), lease.ErrLost) {
		return
	}
	slog.Error(fmt.Sprintf("%s: %v", result.Name, err), "addon", result.Name)
	in.warnOfLingering()
	if failure := new(cluster.Failure); errors.As(err, &failure) {
		result.Object = failure.Object.String()
		if result.Events = failure.Events; result.Events == nil {
			result.Events = in.client.LastEvents(ctx, failure.Object)
		}
	}
}
