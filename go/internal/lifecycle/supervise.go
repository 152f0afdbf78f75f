package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"slipway/internal/lifecycle/state"
)

// superviseInterval is how often an owner's death or silence is looked for. Changes to the state are told at once.
const superviseInterval = 500 * time.Millisecond

var (
	errReplanned = errors.New("the plan changed")
	// ErrCalledOff means that the request was withdrawn, or lapsed.
	ErrCalledOff = errors.New("it was called off")
)

// terms are what steps take for granted. When they change, the stage starts over.
type terms struct {
	leads, hurry, warned, abrupt bool
	deadline                     time.Duration
}

// termsOf returns the request's terms in a stage, or why it no longer stands.
func (r *run) termsOf(view state.View, stage stage) (terms, error) {
	request := view.Requests[r.id]
	switch {
	case request == nil:
		return terms{}, fmt.Errorf("%w, since its request is no longer in the state file", ErrCalledOff)
	case request.Over && request.Withdrawn != "":
		return terms{}, fmt.Errorf("%w, since %s", ErrCalledOff, request.Withdrawn)
	case request.Over:
		return terms{}, fmt.Errorf("%w, since this process was suspended for more than %s", ErrCalledOff, state.Lease)
	}
	r.confirmed.Store(int64(view.Now))
	switch stage {
	case opening:
		return terms{hurry: request.Hurry, warned: view.Plan.Warned, abrupt: view.Plan.Abrupt}, nil
	case working:
		return terms{leads: view.Plan.Leader == r.id, hurry: request.Hurry, deadline: request.Deadline, abrupt: view.Plan.Abrupt}, nil
	}
	return terms{abrupt: view.Plan.Abrupt}, nil
}

// read brings the run's knowledge of its request up to date.
func (r *run) read(stage stage) (terms, error) {
	view, err := r.Store.View()
	if err != nil {
		return terms{}, err
	}
	now, err := r.termsOf(view, stage)
	if err != nil {
		return now, err
	}
	if r.request, r.plan = *view.Requests[r.id], view.Plan; r.request.Departure != 0 && view.Departure != nil {
		r.record = *view.Departure
	}
	return now, nil
}

// stands asks afresh whether the request stands, and interrupts its steps if not. Ask between reading an object and
// writing it: whoever ends a request stores that first, and then undoes what they find.
func (r *run) stands() bool {
	view, err := r.Store.View()
	if err == nil {
		_, err = r.termsOf(view, acting)
	}
	if err != nil && r.interrupt != nil {
		r.interrupt(err)
	}
	return err == nil
}

// supervise does some work, again whenever its terms change, and ends it when the request is over.
func (r *run) supervise(outer context.Context, stage stage, work func(context.Context) error) error {
	watching, stopWatching := context.WithCancel(outer)
	defer stopWatching()
	changes := r.Store.Watch(watching)
	for {
		agreed, err := r.read(stage)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(outer)
		r.interrupt = cancel
		var beside sync.WaitGroup
		beside.Go(func() { cancel(r.watchTerms(ctx, stage, agreed, changes)) })
		if stage == opening || stage == working {
			beside.Go(func() { cancel(r.watchAPI(ctx)) })
		}
		// A process that was suspended can find its deadline passed before it finds its request over.
		if err = work(ctx); err != nil && (!r.stands() || ctx.Err() != nil) {
			err = context.Cause(ctx)
		}
		cancel(nil)
		beside.Wait()
		if !errors.Is(err, errReplanned) {
			return err
		}
	}
}

func (r *run) watchTerms(ctx context.Context, stage stage, agreed terms, changes <-chan struct{}) error {
	ticker := time.NewTicker(superviseInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-changes:
		case <-ticker.C:
		}
		view, err := r.Store.View()
		if err != nil {
			return err
		}
		if now, err := r.termsOf(view, stage); err != nil {
			return err
		} else if now != agreed {
			return errReplanned
		}
	}
}
