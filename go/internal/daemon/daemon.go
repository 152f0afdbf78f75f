// Package daemon is `slipway scuttle`: it waits for the machine to leave, and repairs what the last
// departure left.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"slipway/internal/daemon/notice"
	"slipway/internal/host/boot"
	"slipway/internal/host/systemd"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cleanup"
)

// DeletePolicy says when the Node is deleted.
type DeletePolicy string

// The policies.
const (
	DeleteAlways      DeletePolicy = "true"
	DeleteNever       DeletePolicy = "false"
	DeleteTerminating DeletePolicy = "terminating"
)

// Config is the daemon's configuration.
type Config struct {
	Machine *lifecycle.Machine
	// Cleanup is the base of the daemon's own clean-ups.
	Cleanup cleanup.Options

	Uncordon     bool
	Drain        bool
	Delete       DeletePolicy
	DrainTimeout time.Duration
	// ShutdownOnly makes SIGTERM outside a shutdown a plain exit.
	ShutdownOnly bool
	// KubeletUnit, if set, is restarted when the machine stays after its Node was deleted.
	KubeletUnit string
	// Notices tells the provider's current notice, or nil for none, whenever that changes.
	Notices <-chan *notice.Notice
	// Inhibiting, if set, is told whether a shutdown would wait for us.
	Inhibiting func(bool)
}

type daemon struct {
	Config
	logind *logindWatch
	// leaving keeps the keeper from undoing a departure of this boot.
	leaving atomic.Bool
	wake    chan struct{}
	// cause is the trigger because of which we are leaving.
	cause  state.Trigger
	notice *notice.Notice

	// work outlasts the signal that asks us to stop.
	work     context.Context
	workers  sync.WaitGroup
	running  int
	finished chan error
}

// Run runs the daemon. The end of the context is SIGTERM, upon which it may first drain the node.
func Run(signalled context.Context, config Config) error {
	work, cancel := context.WithCancel(context.WithoutCancel(signalled))
	d := &daemon{
		Config: config, work: work, wake: make(chan struct{}, 1), finished: make(chan error),
		logind: &logindWatch{drainTimeout: config.DrainTimeout, inhibitor: systemd.InheritInhibitor()},
	}
	defer d.workers.Wait()
	defer cancel()
	defer d.logind.close()

	systemd.Status(idle)
	systemd.Ready()
	d.resume()
	d.workers.Go(func() { d.keep(work) })

	alive := time.NewTicker(systemd.AliveInterval())
	defer alive.Stop()
	stop := signalled.Done()
	var stoppedAt time.Duration
	for {
		if d.Inhibiting != nil {
			d.Inhibiting(d.logind.inhibitor.Held())
		}
		select {
		case <-alive.C:
			systemd.Alive()
		case _, open := <-d.logind.signals():
			if !open {
				d.logind.close()
			}
			d.checkLogind()
		case <-d.logind.retry:
			d.checkLogind()
		case current := <-d.Notices:
			d.heed(current)
		case <-stop:
			stop, stoppedAt = nil, boot.Uptime()
			if leave, err := d.leaveOnSignal(); !leave {
				return err
			}
		case err := <-d.finished:
			if d.running--; d.running > 0 {
				continue
			}
			if d.cause == state.Shutdown {
				d.logind.inhibitor.Release()
			}
			if d.leaving.Load() && err != nil {
				systemd.Status("The departure failed: see 'slipway report'")
			} else if d.leaving.Load() {
				systemd.Status("Ready for the machine to go")
			}
			if stop == nil || d.cause == state.Signal {
				return errors.Join(err, d.releaseUnlessRebooting(), d.standInForClearPods(stoppedAt))
			}
		}
	}
}

const idle = "Waiting for a shutdown"

// load returns the state. One that cannot be read is set aside, since the node must still be protected.
func (d *daemon) load() state.State {
	stored, err := d.Machine.Store.Load()
	if errors.Is(err, state.ErrUnreadable) {
		if aside, moveErr := d.Machine.Store.SetAside(); moveErr == nil {
			slog.Error(fmt.Sprintf("Starting afresh, and keeping the old state file as %s: %v", aside, err))
		} else {
			slog.Error(errors.Join(err, moveErr).Error())
		}
	}
	return stored
}

// resume takes up the departure of a daemon that crashed or was restarted in this boot.
func (d *daemon) resume() {
	if current := d.load().Current(d.Machine.BootID); current != nil && current.Trigger.Regardless() {
		d.cause = current.Trigger
		d.leaving.Store(true)
		unfinished := current.Outcome == "" && boot.Uptime() < current.Deadline
		switch {
		case d.cause == state.Shutdown: // logind says below whether it is still on.
		case d.cause == state.Signal && !unfinished, d.cause == state.Notice && d.Notices == nil:
			d.stay("the daemon was started again")
		case unfinished:
			slog.Info("Resuming the departure")
			d.run()
		}
	}
	d.checkLogind()
}

func (d *daemon) checkLogind() {
	shuttingDown, known := d.logind.check(d.work)
	if shuttingDown {
		d.leave(d.plan(state.Shutdown), "the machine is shutting down")
	} else if d.cause == state.Shutdown && (known || !systemd.Running()) {
		if stopping, err := systemd.Stopping(d.work); err == nil && !stopping {
			d.stay("the shutdown was cancelled")
		}
	}
}

// leaveOnSignal reports whether SIGTERM means that the node leaves, and then sees to that.
func (d *daemon) leaveOnSignal() (bool, error) {
	stopping, err := systemd.Stopping(d.work)
	switch {
	case stopping:
		d.leave(d.plan(state.Shutdown), "the machine is shutting down")
	case !d.ShutdownOnly:
		d.leave(d.plan(state.Signal), "the daemon was told to stop")
	case err != nil:
		return false, fmt.Errorf("nothing is evicted, since we cannot tell whether this is a shutdown: %w", err)
	default:
		slog.Info("Stopping, and evicting nothing for it")
		return false, nil
	}
	return true, nil
}

func (d *daemon) plan(trigger state.Trigger) state.Plan {
	return state.Plan{Trigger: trigger, Deadline: boot.Uptime() + d.DrainTimeout, Evict: d.Drain, Delete: d.Delete == DeleteAlways}
}

func (d *daemon) leave(plan state.Plan, why string) {
	d.leaving.Store(true)
	if d.cause != state.Shutdown && (plan.Trigger != state.Notice || d.cause == "") {
		d.cause = plan.Trigger
	}
	d.load()
	if err := d.Machine.Begin(plan, why); err != nil {
		slog.Error(err.Error())
	}
	d.run()
}

// run carries out the stored departure in the background. Several runs take turns.
func (d *daemon) run() {
	d.running++
	d.workers.Go(func() {
		result, err := d.Machine.Run(d.work)
		if err == nil && result.Outcome == state.Failed {
			err = ErrDepartureFailed
		} else if err != nil && d.work.Err() == nil {
			slog.Error(err.Error())
		}
		select {
		case d.finished <- err:
		case <-d.work.Done():
		}
	})
}

// ErrDepartureFailed is what Run returns after a departure that failed. The log has said why.
var ErrDepartureFailed = errors.New("the departure was incomplete, and the next start repairs what it left: see 'slipway report'")

// stay calls the departure off, so that the keeper brings the node back.
func (d *daemon) stay(why string) {
	if _, err := lifecycle.CallOff(d.Machine.Store, d.Machine.BootID); err != nil {
		slog.Error(err.Error())
	}
	if d.cause == state.Shutdown {
		if err := d.Machine.ReleaseSlot(d.work); err != nil {
			slog.Warn("Any slot in the fleet lock is kept until 'slipway lock release': " + err.Error())
		}
	}
	d.cause = ""
	d.Machine.Announcer.Tell(notify.News{Reason: "DepartureCancelled", Message: fmt.Sprintf("Node %s stays: %s", d.Machine.Node, why)})
	systemd.Status(idle)
	if d.notice != nil { // The shutdown is off, but the provider's notice stands.
		d.heed(d.notice)
		return
	}
	d.leaving.Store(false)
	select {
	case d.wake <- struct{}{}:
	default:
	}
}
