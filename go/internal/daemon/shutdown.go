package daemon

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// resume takes up the shutdown or the signal of a daemon that crashed or was restarted in this boot.
func (d *daemon) resume() {
	view := d.view()
	if last := view.StandingOf(lifecycle.Signal); last != nil && last.Outcome == "" && view.Now < last.Deadline {
		d.signalled, d.exitAfter = true, lifecycle.Signal
	} else {
		d.withdraw("the daemon was started again", func(r *state.Request) bool { return r.Kind == lifecycle.Signal })
	}
	d.shuttingDown = view.StandingOf(lifecycle.Shutdown) != nil
	d.checkShutdown()
}

// checkShutdown finds out whether a shutdown has begun, or has been called off.
func (d *daemon) checkShutdown() {
	begun, known := d.Init.ShuttingDown(d.work)
	if begun || !known || !d.shuttingDown {
		d.shuttingDown = d.shuttingDown || begun
		return
	}
	if stopping, err := d.Init.Stopping(d.work); err != nil || stopping || d.exitAfter == lifecycle.Shutdown {
		return
	}
	d.shuttingDown = false
	if request := d.view().StandingOf(lifecycle.Shutdown); request != nil && request.Lock {
		// Even one that took no slot may have come from a desk that did. Its run reports a state that cannot be written.
		_ = d.store.Owe(request.ID, state.OwesSlot)
	}
	// That includes the reboot that asked for it.
	d.withdraw("the shutdown was cancelled", func(r *state.Request) bool {
		return r.Kind == lifecycle.Shutdown || (r.Kind == lifecycle.Reboot && r.Lasting)
	})
}

// leaveOnSignal reports whether SIGTERM means that the node leaves, and then sees to that.
func (d *daemon) leaveOnSignal() (bool, error) {
	stopping, err := d.Init.Stopping(d.work)
	switch {
	case stopping:
		d.shuttingDown, d.exitAfter = true, lifecycle.Shutdown
	case !d.ShutdownOnly:
		d.signalled, d.exitAfter = true, lifecycle.Signal
	case err != nil:
		return false, fmt.Errorf("nothing is evicted, since we cannot tell whether this is a shutdown: %w", err)
	default:
		slog.Info("Stopping, and evicting nothing for it")
		return false, nil
	}
	return true, nil
}

// requestShutdown stores the request for a shutdown or a signal, and reports whether one was missing.
func (d *daemon) requestShutdown(view state.View) (added bool) {
	request := state.Request{Deadline: view.Now + d.DrainTimeout, Evict: d.Drain, Delete: d.Delete == DeleteAlways}
	switch {
	case d.shuttingDown && view.StandingOf(lifecycle.Shutdown) == nil:
		request.Kind, request.Why, request.Lock = lifecycle.Shutdown, "the machine is shutting down", d.Machine.LockGroup != ""
	case d.signalled && view.StandingOf(lifecycle.Signal) == nil:
		request.Kind, request.Why = lifecycle.Signal, "the daemon was told to stop"
	default:
		return false
	}
	if limit := d.PowerOffLimit; limit > 0 && !d.rebooting() {
		drained, stopped := drain.ShareOut(limit)
		request.Deadline, request.StopBy = min(request.Deadline, view.Now+drained), view.Now+stopped
		request.Why += fmt.Sprintf(", and its hypervisor allows %s for that", limit)
	}
	d.Machine.Submit(request)
	return true
}

// rebooting reports whether the machine is known to be rebooting, which no hypervisor times.
func (d *daemon) rebooting() bool {
	rebooting, _ := d.Init.Rebooting(d.work)
	return rebooting
}

// endShutdown is the daemon's last work in a shutdown.
func (d *daemon) endShutdown(stoppedAt time.Duration) error {
	if d.exitAfter != lifecycle.Shutdown {
		return nil
	}
	rebooting, err := d.Init.Rebooting(d.work)
	if !rebooting && err == nil {
		err = d.Machine.ReleaseAtPowerOff(d.work)
	}
	return errors.Join(err, d.standInForClearPods(stoppedAt))
}

// standInForClearPods stops the containers in a shutdown that finds kubelet stopped, and with it the
// unit that would.
func (d *daemon) standInForClearPods(stoppedAt time.Duration) error {
	if d.Machine.KubeletUnit == "" {
		return nil
	}
	if down, err := d.Init.IsDown(d.work, d.Machine.KubeletUnit); !down {
		return err
	}
	done := make(chan error)
	go func() {
		done <- d.Sandboxes.StopAll(d.work, max(stoppedAt+d.DrainTimeout-d.store.Clock(), 15*time.Second))
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(d.Init.AliveInterval()):
			d.Init.Alive()
		}
	}
}
