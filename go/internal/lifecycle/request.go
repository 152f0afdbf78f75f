package lifecycle

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// minRebootWait is the least time for which a reboot that was asked for is expected. One that comes later is still
// drained for, as any shutdown is.
const minRebootWait = 2 * time.Minute

// Result is what became of one request.
type Result struct {
	state.Request
	// Record is the departure that it was part of, or nil.
	Record *state.Departure
	// Blocked are the pods whose eviction was still refused when it ended, and Volumes those not released by then.
	Blocked, Volumes []string
	// Undo is why what it left could not be undone yet.
	Undo error
}

// Pods returns what the departure did with each pod.
func (r Result) Pods() []state.Pod {
	if r.Record == nil {
		return nil
	}
	return r.Record.Pods
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// prepare gives a request its identity and the traits of its kind.
func prepare(request state.Request) state.Request {
	request.ID, request.Traits = newID(), leaving[request.Kind].Traits
	return request
}

// Do carries out a command's request. It returns an error unless that has succeeded, and has then undone what it
// could. The rest is left to the daemon, or to the next command.
func (m *Machine) Do(ctx context.Context, request state.Request) (Result, error) {
	request = prepare(request)
	r := m.newRun(request)
	defer r.close()
	if request.Owner = r.owner; r.sequence.endsInBoot {
		request.Exceptions = m.Rules.Exceptions()
	}
	if err := m.Store.Add(request); errors.Is(err, state.ErrUnsaved) && request.Trigger == "" {
		m.unsaved.Do(func() {}) // A slot for maintenance can be taken from a desk that has no state directory.
	} else if errors.Is(err, state.ErrUnsaved) && request.Forced {
		m.note(err)
	} else if err != nil {
		return Result{}, err
	}

	err := r.carryOut(ctx)
	if r.sequence.endsInBoot && r.request.Departure != 0 {
		err = r.awaitBoot(ctx, err)
	}
	if err != nil {
		r.fail(ctx, err)
	}
	result := r.result()
	if !result.Lasting || err != nil {
		m.note(m.Store.End(r.id, state.Interrupted))
	}
	result.Undo = m.BackOut(ctx)
	return result, err
}

// awaitBoot lets a reboot stand until the machine has gone, if it is going for whatever reason.
func (r *run) awaitBoot(ctx context.Context, err error) error {
	if err == nil {
		r.note(r.Store.SetSetback(nil))
	}
	if r.elsewhere() {
		if err == nil { // Its own daemon takes over, by the cordon's mark.
			r.note(r.Store.Pay([]string{r.id}, state.OwesSlot, state.OwesCordon))
		}
		return err
	}
	if err != nil {
		view, _ := r.Store.View()
		if view.Plan.Abrupt || (!view.Plan.ShuttingDown && !r.Host.GoingDown(context.WithoutCancel(ctx))) {
			return err
		}
		slog.Info("The machine is going down anyway, and keeps its slot")
		if request := view.Requests[r.id]; request != nil && request.Outcome == "" {
			r.note(r.Store.Finish(r.id, state.Interrupted, ""))
		}
	}
	r.note(r.Store.HandOver(r.id, r.rebootWait()))
	return nil
}

func (r *run) rebootWait() time.Duration { return max(r.request.Timeout, minRebootWait) }

// Submit stores a request of the daemon's, for Resume to carry out. That goes on from memory if the disk is full.
func (m *Machine) Submit(request state.Request) { m.note(m.Store.Add(prepare(request))) }

// Resumable reports whether a request is one of the daemon's that has steps left.
func Resumable(request *state.Request) bool {
	return !request.Over && request.Outcome == "" && leaving[request.Kind].Lasting
}

// Resume carries out a request of the daemon's. If the context ends first, the next daemon goes on with it.
func (m *Machine) Resume(ctx context.Context, request state.Request) {
	r := m.newRun(request)
	defer r.close()
	m.note(m.Store.TakeOver(r.id, r.owner))
	if err := r.carryOut(ctx); err != nil && ctx.Err() == nil {
		r.fail(ctx, err)
	}
}

// Withdraw calls off the standing requests that match. Their debts are then due.
func (m *Machine) Withdraw(why string, match func(*state.Request) bool) error {
	count, err := m.Store.Withdraw(why, match)
	if view, _ := m.Store.View(); count > 0 && !view.Plan.Departing {
		m.Notifier.Notify(notify.Event{Reason: "DepartureCancelled", Message: fmt.Sprintf("Node %s stays: %s", m.name(), why)})
	}
	return err
}
