package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// The pauses after a reboot has backed out, in drain timeouts. Each doubles from its first to its longest. With the
// usual ten minutes they are from 10 minutes to 4 hours, and from 6 hours to a week.
const (
	firstRetry, longestRetry         = 1, 24
	firstFullRetry, longestFullRetry = 36, 1008
)

// firstPatience is the most that a first try holds back the other pods for those whose dry run was refused.
const firstPatience = 15 * time.Second

func (r *run) setback() *state.Setback {
	view, _ := r.Store.View() // The supervisor reports one that cannot be read.
	return view.Lately().Setback
}

func (r *run) ask(ctx context.Context) error {
	return r.retry(ctx, min(r.APIPatience, r.left()), "asking which pods would block", func(ctx context.Context) (err error) {
		r.survey, err = drain.Ask(ctx, r.Cluster, r.rules())
		return err
	})
}

// backOff ends a request that is known to fail, and an unattended one that comes soon after a failure.
func (r *run) backOff(ctx context.Context) error {
	last := r.setback()
	if last == nil {
		return nil
	}
	if err := r.requireReleased(ctx, last); err != nil || !r.request.Unattended || r.now() >= last.Retry {
		return err
	}
	if err := r.ask(ctx); err != nil {
		return err
	}
	if len(last.Blockers) > 0 && !slices.ContainsFunc(drain.Decisive(last.Blockers), r.survey.Remains) {
		return nil
	}
	return fmt.Errorf("the reboot is not tried again for %s, unless its blockers yield, and nothing was changed: the last try failed with: %s",
		drain.Days(last.Retry-r.now()), last.Error)
}

// requireReleased fails while a volume that failed the last try is still not released. No eviction would change that.
func (r *run) requireReleased(ctx context.Context, last *state.Setback) error {
	if len(last.Volumes) == 0 {
		return nil
	}
	var left []state.Wait
	err := r.retry(ctx, r.APIPatience, "asking for the volumes of the last try", func(ctx context.Context) (err error) {
		left, err = drain.LeftBehind(ctx, r.Cluster, last.Volumes)
		return err
	})
	left = slices.DeleteFunc(left, func(wait state.Wait) bool { return !slices.Contains(last.Volumes, wait.Name) })
	if len(left) == 0 {
		return err
	}
	return fmt.Errorf("nothing was changed, since the reboot would again wait for %s: %s", drain.Summarise(left, 10), drain.VolumeRemedy)
}

// first says which pods the drain begins with.
func (r *run) first() drain.First {
	if r.survey == nil {
		return drain.First{}
	}
	refused, _ := r.survey.Blockers()
	last := r.setback()
	if last == nil || len(last.Blockers) == 0 {
		return drain.First{Blockers: refused, Patience: min(firstPatience, r.request.Timeout/4)}
	}
	decisive, patience := drain.Decisive(last.Blockers), (r.request.Deadline-r.evictingSince())/2
	if r.now() >= last.FullRetry {
		return drain.First{Blockers: slices.Concat(refused, decisive), Patience: min(patience, firstPatience)}
	}
	first := drain.First{Blockers: decisive, Patience: patience}
	if slices.ContainsFunc(decisive, r.survey.Remains) { // Those that have yielded are spared too.
		first.Blockers = slices.DeleteFunc(decisive, func(blocker state.Blocker) bool { return !r.survey.Remains(blocker) })
	}
	for _, blocker := range first.Blockers {
		first.GiveUpOn = append(first.GiveUpOn, blocker.Cause)
	}
	return first
}

// rememberSetback stores the failure of a request that had begun to evict, unless an operator brought it about.
func (r *run) rememberSetback(failure error) {
	if !r.sequence.backsOff || r.survey == nil || r.progress.Phase == "" || r.request.Hurry || errors.Is(failure, ErrUncordoned) {
		return
	}
	next := state.Setback{}
	if last := r.setback(); last != nil {
		next = *last
	}
	pause := func(tries int, first, longest time.Duration) time.Duration {
		return r.now() + r.request.Timeout*min(first<<min(tries, 10), longest)
	}
	next.Error, next.Retry, next.Tries = failure.Error(), pause(next.Tries, firstRetry, longestRetry), next.Tries+1
	if !r.progress.Spared {
		next.FullRetry, next.FullTries = pause(next.FullTries, firstFullRetry, longestFullRetry), next.FullTries+1
	}
	// A try that spared the others shows nothing about pods that would have yielded to their going.
	known := next.Blockers
	next.Blockers = nil
	for _, blocker := range r.progress.Blockers {
		if !r.progress.Spared || slices.ContainsFunc(known, func(b state.Blocker) bool { return b.Cause == blocker.Cause }) {
			blocker.Foreseen = !blocker.Terminating && r.survey.Refuses(blocker.Cause)
			next.Blockers = append(next.Blockers, blocker)
		}
	}
	next.Volumes = r.progress.Volumes
	r.note(r.Store.SetSetback(&next))
}
