package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"slipway/internal/host/logonce"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// run is one process's work on one request.
type run struct {
	*Machine
	id       string
	sequence sequence
	heartbeat
	// outer is the context of the whole run, which a change of plan does not end.
	outer context.Context

	// These are read anew whenever the plan changes.
	request state.Request
	record  state.Departure
	plan    state.Plan
	// interrupt ends the steps under the present plan.
	interrupt context.CancelCauseFunc
	// confirmed is the uptime at which the request was last known to stand.
	confirmed atomic.Int64

	// incurred are the debts of the steps that it has begun.
	incurred []state.Debt
	// uncordoned says that the drain has begun without the cordon.
	uncordoned bool
	// hookErr and stuckErr are failures that did not stop the departure.
	hookErr, stuckErr error
	// survey is what dry runs said before the drain, if they were asked.
	survey   *drain.Survey
	progress drain.Progress
	logged   time.Duration
	// heldAt is the last gate that held it, and warnings are those that the gates have given.
	heldAt   string
	warnings []string
	// indispensable says that other nodes have no API server without this one.
	indispensable bool
	// controlPlane says that the gates have found it to be one.
	controlPlane bool
	// overruled tells of work that no longer postpones it.
	overruled logonce.Logger
}

func (m *Machine) newRun(request state.Request) *run {
	sequence := leaving[request.Kind]
	return &run{Machine: m, id: request.ID, request: request, sequence: sequence, heartbeat: m.beat(!sequence.Lasting)}
}

// carryOut takes the request's steps, stage by stage.
func (r *run) carryOut(ctx context.Context) error {
	r.outer = ctx
	// A request that is resumed does not wait for a slot a second time.
	resumed := r.request.Step != "" && r.request.Step != r.sequence.steps[0].name
	if err := r.takeStage(ctx, queueing); err != nil {
		return err
	}
	if r.sequence.Trigger != "" {
		defer r.Cluster.KeepFresh()()
		if err := r.join(); err != nil {
			return err
		}
		if !resumed {
			if err := r.takeStage(ctx, opening); err != nil {
				return err
			}
		}
		if err := errors.Join(r.takeStage(ctx, working), r.hookErr, r.stuckErr); err != nil {
			return err
		}
		r.succeed()
	}
	if r.request.ForGood { // Once the Node is deleted, even a command that is told to stop finishes.
		ctx = context.WithoutCancel(ctx)
	}
	return r.takeStage(ctx, acting)
}

func (r *run) takeStage(ctx context.Context, stage stage) error {
	steps := slices.DeleteFunc(slices.Clone(r.sequence.steps), func(s step) bool { return s.stage != stage })
	if len(steps) == 0 {
		return nil
	}
	if stage == working {
		r.note(r.Store.Advance(r.id, state.Position{Step: "turn", Exclusive: true}))
	}
	return r.supervise(ctx, stage, func(ctx context.Context) error {
		if r.plan.Abrupt && !r.request.Abrupt {
			return r.giveWay(ctx)
		}
		if stage == working && r.plan.Leader != r.id {
			return r.awaitTurn(ctx)
		}
		for _, step := range steps {
			if err := r.take(ctx, step); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *run) take(ctx context.Context, step step) error {
	if step.only != nil && !step.only(r) {
		return nil
	}
	position := state.Position{Step: step.name, Exclusive: step.stage == working, Phase: step.phase, Owes: step.owes}
	if r.request.Held { // Its cordon is meant to stay.
		position.Owes = nil
	}
	r.incurred = append(r.incurred, position.Owes...)
	if err := r.Store.Advance(r.id, position); err != nil && r.request.Trigger != "" {
		if !r.request.Lasting && len(position.Owes) > 0 {
			return err // What is not on the disk could not be undone after a crash.
		}
		r.note(err)
	}
	if !r.stands() || ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return step.run(r, ctx)
}

// join makes the request part of a departure.
func (r *run) join() error {
	if r.request.Departure != 0 {
		slog.Info("Resuming the departure")
		return nil
	}
	first, err := r.Store.Join(r.id)
	if r.note(err); r.sequence.endsInBoot {
		r.note(r.Store.SetHeld(""))
	}
	if _, err := r.read(opening); err != nil {
		return err
	}
	r.Notifier.Notify(notify.Event{
		Reason: "DepartureStarted", First: first,
		Message: fmt.Sprintf("Node %s is leaving within %s: %s", r.name(), r.left().Round(time.Second), r.request.Why),
	})
	return nil
}

// awaitTurn waits for another request. The supervisor ends the wait when the plan changes.
func (r *run) awaitTurn(ctx context.Context) error {
	slog.Info("Waiting for the departure that is already under way")
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(max(r.left(), time.Second)):
	}
	waiting := []state.Wait{{Kind: "request", Name: "ahead", Reason: "it has not ended"}}
	if view, _ := r.Store.View(); view.Departure != nil && len(view.Departure.Waiting) > 0 {
		waiting = view.Departure.Waiting
	}
	return drain.IncompleteError{Why: "the deadline passed", Waiting: waiting}
}

// left returns the time until the deadline.
func (r *run) left() time.Duration { return max(r.request.Deadline-r.now(), 0) }

func (r *run) took() time.Duration {
	return (r.now() - r.request.Departure).Round(100 * time.Millisecond)
}

func (r *run) succeed() {
	outcome := state.Clean
	event := notify.Event{Reason: "DepartureComplete", Message: fmt.Sprintf("Node %s was ready to go after %s", r.name(), r.took())}
	if slices.ContainsFunc(r.progress.Pods, func(pod state.Pod) bool { return pod.Forced }) {
		outcome = state.Forced
		event.Reason, event.Warning = "DepartureForced", true
		event.Message += ", but only by deleting blocked pods"
	}
	if r.note(r.Store.Finish(r.id, outcome, "")); r.stands() {
		r.Notifier.Notify(event)
	}
}

// fail stores why the request did not succeed.
func (r *run) fail(ctx context.Context, err error) {
	switch {
	case !r.stands():
		// Someone may have paid its debts while a write of ours was on its way.
		r.note(r.Store.Owe(r.id, r.incurred...))
	case ctx.Err() != nil && r.request.Held:
		r.note(r.Store.Finish(r.id, state.Interrupted, ""))
	case ctx.Err() != nil:
		r.note(r.Store.Finish(r.id, state.Cancelled, ""))
	case r.request.Departure == 0:
		_ = r.Store.Finish(r.id, state.Failed, err.Error()) // It never began, and the command says why.
	default:
		r.note(r.Store.Finish(r.id, state.Failed, err.Error()))
		r.rememberSetback(err)
		r.Notifier.Notify(notify.Event{
			Reason: "DepartureFailed", Warning: true, Quiet: !r.sequence.Lasting,
			Message: fmt.Sprintf("The departure of Node %s failed after %s: %v", r.name(), r.took(), err),
		})
	}
}

func (r *run) result() Result {
	view, _ := r.Store.View() // What could not be read has failed the request.
	result := Result{Request: r.request, Volumes: r.progress.Volumes}
	for _, blocker := range r.progress.Blockers {
		if !blocker.Terminating {
			result.Blocked = append(result.Blocked, blocker.Pod)
		}
	}
	if stored := view.Requests[r.id]; stored != nil {
		result.Request = *stored
	}
	if d := view.Departure; d != nil && d.Start == result.Departure && d.BootID == result.BootID {
		result.Record = d
	}
	return result
}
