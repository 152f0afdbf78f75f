// Package lifecycle is the one state machine by which a node leaves: cordon, evict, wait, delete.
//
// Begin stores a plan, and Run carries out whatever plan is stored. Every step can be repeated, so Run
// also resumes a departure, and starts over when a second trigger changes the plan.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"slipway/internal/host/boot"
	"slipway/internal/host/pause"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

const pollInterval = 100 * time.Millisecond

// Machine carries out one node's departures.
type Machine struct {
	Node      string
	BootID    string
	Store     *state.Store
	Connect   func() (*kube.Client, error)
	Announcer *notify.Announcer
	Rules     drain.Rules
	// APIPatience is how long an API server that does not answer may delay a shutdown, in all.
	APIPatience time.Duration
	// ControlPlane says that the Node must never be deleted, whatever its labels.
	ControlPlane bool
	// LockGroup, if set, is the group of the fleet lock in which a shutdown tries for one of LockSlots.
	LockGroup string
	LockSlots int
	// Status, if set, is told in one line what the departure is doing.
	Status func(string)

	unsaved sync.Once
}

var errReplanned = errors.New("the plan changed")

// Run carries out the stored departure, or waits for the process that does, and returns it once it has
// an outcome. If the context ends first, the departure is left to be resumed.
func (m *Machine) Run(ctx context.Context) (*state.Departure, error) {
	release, running := func() {}, false
	defer func() { release() }()
	for told := false; ctx.Err() == nil; {
		stored, err := m.Store.Load()
		if err != nil {
			return nil, err
		}
		d := stored.Departure
		switch {
		case d == nil:
			return nil, errors.New("the state file was removed during the departure: run this again")
		case d.Outcome != "":
			return d, nil
		case running:
			m.attempt(ctx, d)
			continue
		}
		if unlock, ok := m.Store.TryRun(); ok {
			release, running = unlock, true
			continue
		}
		// A suspended `slipway drain` must not hold up a shutdown.
		if running = boot.Uptime() > d.Seen+state.Stalled; !told {
			told = true
			slog.Info("Waiting for the departure that is already under way")
		}
		pause.For(ctx, pollInterval)
	}
	return nil, context.Cause(ctx)
}

// attempt follows one plan to its end, unless that changes.
func (m *Machine) attempt(outer context.Context, d *state.Departure) {
	ctx, cancel := context.WithCancelCause(outer)
	a := &attempt{Machine: m, plan: d.Plan, start: d.Start, nodeUID: d.NodeUID, earlier: d.Pods}
	a.pastLock = len(d.Steps) > 0 && d.Phase() != state.Locking
	var monitor sync.WaitGroup
	monitor.Go(func() { cancel(a.monitor(ctx, d.APILost)) })
	err := a.steps(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	cancel(nil)
	monitor.Wait()
	if outer.Err() == nil && !errors.Is(err, errReplanned) {
		a.finish(err)
	}
}

// current returns the stored departure, or nil if that has been called off or has another plan by now.
func (a *attempt) current() *state.Departure {
	stored, err := a.Store.Load()
	if d := stored.Departure; err == nil && d != nil && d.Start == a.start && d.Plan == a.plan && d.Outcome == "" {
		return d
	}
	return nil
}

// save changes the departure's record, unless that has moved on. A full disk does not stop a departure.
func (a *attempt) save(change func(*state.Departure)) {
	_, err := a.Store.Update(func(s *state.State) {
		if d := s.Departure; d != nil && d.Start == a.start && d.Outcome == "" {
			d.Seen = boot.Uptime()
			change(d)
		}
	})
	if err != nil {
		a.unsaved.Do(func() { slog.Error("The departure goes on, but could not be resumed after a crash: " + err.Error()) })
	}
}

func (a *attempt) enter(phase state.Phase) {
	a.save(func(d *state.Departure) { d.Enter(phase, d.Seen) })
}

func (a *attempt) finish(err error) {
	var news notify.News
	a.save(func(d *state.Departure) {
		if d.Plan != a.plan {
			return
		}
		took := (d.Seen - d.Start).Round(100 * time.Millisecond)
		switch {
		case err != nil:
			d.Outcome, d.Error = state.Failed, err.Error()
			news = notify.News{Reason: "DepartureFailed", Warning: true, Message: fmt.Sprintf("The departure of Node %s failed after %s: %v", a.Node, took, err)}
			news.Quiet = !d.Trigger.Regardless()
		case slices.ContainsFunc(d.Pods, func(pod state.Pod) bool { return pod.Forced }):
			d.Outcome = state.Forced
			news = notify.News{Reason: "DepartureForced", Warning: true, Message: fmt.Sprintf("Node %s was ready to go after %s, but only by deleting blocked pods", a.Node, took)}
		default:
			d.Outcome = state.Clean
			news = notify.News{Reason: "DepartureComplete", Message: fmt.Sprintf("Node %s was ready to go after %s", a.Node, took)}
		}
		d.Enter("", d.Seen)
	})
	if news.Reason != "" {
		a.Announcer.Tell(news)
	}
}
