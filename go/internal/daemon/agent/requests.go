package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

const (
	// downLife is how long a cordon waits for its power-off. Control planes get theirs only once the workers are off.
	downLife = 30 * time.Minute
	// PowerOffDelay lets the answer be published, and the other control planes be asked, before the API server goes.
	PowerOffDelay = 3 * time.Second
	rollWhy       = "slipway-fleet is rolling the fleet"
)

var errTooLate = fmt.Errorf("its daemon was restarted, and the request is now more than %s old: run the command again", member.RequestLife)

// follow acts on the Node's request, and reports whether that is spent, and so should be removed.
func (a *agent) follow(ctx context.Context) (spent bool) {
	view, err := a.store.View()
	if err != nil { // The daemon's loop deals with that.
		return false
	}
	request, err := member.RequestOf(a.node)
	a.callOff(view, request)
	switch {
	case err != nil:
		return a.dismiss("is malformed: " + err.Error())
	case request == nil:
		a.dismissed = ""
		return false
	case request.ID == a.working:
		return false
	}

	answer := view.AnswerTo(request.ID)
	ours := answer.Word == string(request.Word) && answer.BootID == request.BootID
	interrupted := ours && answer.Verdict == state.Accepted && answer.BootID == view.BootID
	switch {
	case interrupted && a.isOld(*request): // After a power-off, the API server may have been away for days.
		a.answer(*request, state.Refused, errTooLate)
		return true
	case interrupted:
	case ours && answer == view.LastAnswer() && a.isUnremoved(answer):
		return request.Word != member.Cordon || answer.Verdict != state.Done || view.StandingOf(lifecycle.Down) == nil
	case answer.ID != "":
		return a.dismiss("was answered already")
	case request.BootID != view.BootID:
		return a.dismiss("is for another boot")
	case a.isOld(*request):
		return a.dismiss(fmt.Sprintf("was not sent within the last %s", member.RequestLife))
	}
	if a.working == "" { // Otherwise it waits for the one that it has replaced.
		a.take(ctx, *request)
	}
	return false
}

func (a *agent) isOld(request member.Request) bool {
	return a.machine.Cluster.ServerTime().Sub(request.Sent).Abs() > member.RequestLife
}

// isUnremoved reports whether a request has been on the Node since it was answered, and so is no repetition. The write
// that publishes a final answer removes its request, but for a cordon's.
func (a *agent) isUnremoved(answer state.Answer) bool {
	published := member.StatusOf(a.node)
	return published == nil || published.Answer.ID != answer.ID || published.Answer.Verdict != answer.Verdict || answer.Word == string(member.Cordon)
}

func (a *agent) dismiss(why string) (spent bool) {
	if text := a.node.Annotations[member.RequestAnnotation]; a.dismissed != "="+text {
		a.dismissed = "=" + text
		slog.Warn("Ignoring the request on the Node, which " + why)
	}
	return true
}

// callOff withdraws what a request had asked for that is no longer there. A reboot whose departure has begun goes on.
func (a *agent) callOff(view state.View, request *member.Request) {
	var word member.Word
	if request != nil {
		word = request.Word
	}
	// Once it was told to power off, even in vain, the other nodes are off, and it would get all their pods.
	last := view.LastAnswer()
	goingDown := word == member.Cordon || word == member.PowerOff ||
		(last.Word == string(member.PowerOff) && last.BootID == view.BootID && word != member.Resume)
	err := a.machine.Withdraw("slipway-fleet called it off, or has gone", func(r *state.Request) bool {
		if r.Kind == lifecycle.Down {
			return !goingDown && !view.Plan.Abrupt
		}
		return r.Asked != "" && r.Departure == 0 && (request == nil || request.ID != r.Asked || a.isOld(*request))
	})
	if err != nil {
		a.log.Warn(err.Error())
	}
}

func (a *agent) answer(request member.Request, verdict state.Verdict, cause error) {
	answer := state.Answer{ID: request.ID, Word: string(request.Word), Verdict: verdict}
	if cause != nil {
		answer.Error = cause.Error()
		slog.Warn(fmt.Sprintf("The request %q of slipway-fleet is not carried out: %v", request.Word, cause))
	}
	_ = a.store.SetAnswer(answer) // It holds in memory, and a request's run reports a state that cannot be written.
}

func (a *agent) take(ctx context.Context, request member.Request) {
	if !request.Word.IsAllowedBy(a.Accepts) {
		a.answer(request, state.Refused, errors.New("this node's configuration does not allow it: see reboot.acceptRequests, or --accept-request"))
		return
	}
	if request.Word != member.Report {
		slog.Info(fmt.Sprintf("Taking the request %q of slipway-fleet", request.Word))
	}
	switch request.Word {
	case member.Reboot:
		a.start(ctx, request, a.reboot)
	case member.PowerOff:
		a.start(ctx, request, a.powerOff)
	case member.Cordon:
		a.start(ctx, request, a.cordon)
	case member.Reverted:
		_ = a.store.Reverted() // The status shows whether it holds.
		a.answer(request, state.Done, nil)
	case member.Report, member.Resume: // The answer itself is what these ask for.
		a.answer(request, state.Done, nil)
	}
}

// start carries out a request beside the loop. If the daemon is stopped first, the next one takes it again while it is fresh.
func (a *agent) start(ctx context.Context, request member.Request, carryOut func(context.Context, member.Request) error) {
	a.working = request.ID
	a.answer(request, state.Accepted, nil)
	a.workers.Go(func() {
		switch err := carryOut(ctx, request); {
		case err == nil:
			a.answer(request, state.Done, nil)
		case ctx.Err() != nil:
		case errors.Is(err, lifecycle.ErrPostponed):
			a.answer(request, state.Postponed, err)
		default:
			a.answer(request, state.Refused, err)
		}
		a.finished <- struct{}{}
	})
}

// reboot is only for a node that is outdated, so that no request can reboot a node again and again.
func (a *agent) reboot(ctx context.Context, request member.Request) error {
	view, viewErr := a.store.View()
	systems, err := a.machine.Systems.Survey()
	status := member.Status{Booted: systems.Booted, Next: systems.Next, Need: systems.Need.Reason}
	switch rejection := view.Generations.Rejection(systems.Next); {
	case viewErr != nil || err != nil:
		return errors.Join(viewErr, err)
	case !status.IsOutdated():
		return errors.New("it runs its newest system already")
	case rejection != nil:
		return lifecycle.Rejected(rejection)
	case systems.Instead.Path != "":
		return systems.CheckLoader()
	}
	result, err := a.machine.Do(ctx, state.Request{
		Kind: lifecycle.Reboot, Why: rollWhy + ", and " + status.Why(), Asked: request.ID, Goal: systems.Need.Goal,
		Evict: true, Deadline: view.Now + a.LockTimeout, Timeout: a.DrainTimeout,
	})
	if err != nil && result.Departure != 0 {
		return fmt.Errorf("it backed out of the reboot: %w", err)
	}
	return err
}

// cordon has the daemon carry out a request that stands until the power-off, and waits until its steps are taken.
func (a *agent) cordon(ctx context.Context, _ member.Request) error {
	if view, _ := a.store.View(); view.StandingOf(lifecycle.Down) == nil { // follow has read it.
		a.machine.Submit(state.Request{
			Kind: lifecycle.Down, Why: "the whole cluster is being powered off", Evict: true,
			Deadline: view.Now + a.DrainTimeout, Expires: view.Now + downLife,
		})
	}
	for retry.Sleep(ctx, 100*time.Millisecond) {
		view, err := a.store.View()
		switch down := view.StandingOf(lifecycle.Down); {
		case err != nil:
			return err
		case down == nil:
			return lifecycle.ErrCalledOff
		case down.Outcome == state.Failed:
			return errors.New(down.Error)
		case down.Outcome != "":
			return nil
		}
	}
	return context.Cause(ctx)
}

func (a *agent) powerOff(ctx context.Context, _ member.Request) error {
	if !retry.Sleep(ctx, PowerOffDelay) {
		return context.Cause(ctx)
	}
	_, err := a.machine.Do(ctx, lifecycle.PowerOffWithin(a.store.Clock(), max(a.DrainTimeout, lifecycle.LeastPowerOffTime)))
	return err
}
