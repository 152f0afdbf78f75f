package lifecycle

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// ErrPostponed means that work on the node has put off a reboot, which has changed nothing.
var ErrPostponed = errors.New("work on the node postpones it")

// yieldToWork ends the request while work runs on the node, unless that has had its time.
func (r *run) yieldToWork(ctx context.Context) error {
	if !r.Work.Any() {
		return nil
	}
	var pods []corev1.Pod
	err := r.retry(ctx, r.APIPatience, "looking for work that postpones the reboot", func(ctx context.Context) (err error) {
		pods, err = r.Cluster.Pods(ctx)
		return err
	})
	if err != nil {
		return err
	}
	waiting := r.Work.Among(pods, r.Cluster.ServerTime())
	if len(waiting) == 0 {
		r.note(r.Store.SetPostponement(nil))
		return nil
	}

	view, _ := r.Store.View() // The supervisor reports one that cannot be read.
	since := view.Lately().Postponement.Began(view.Now, r.Work.Limit)
	until := since + r.Work.Limit
	r.note(r.Store.SetPostponement(&state.Postponement{Since: since, Seen: view.Now, Until: until, Waiting: waiting}))
	if view.Now >= until {
		r.overruled.Warn(fmt.Sprintf("Going on in spite of %s, since the reboot has been postponed for %s", drain.Summarise(waiting, 10), drain.Days(r.Work.Limit)))
		return nil
	}
	err = fmt.Errorf("%w, for at most %s more: %s", ErrPostponed, drain.Days(until-view.Now), drain.Summarise(waiting, 10))
	if since == view.Now {
		r.Notifier.Notify(notify.Event{
			Reason: "RebootPostponed", Quiet: true, First: true, Message: fmt.Sprintf("Node %s does not reboot yet, since %v", r.name(), err),
		})
	}
	return err
}

// ForgetReboot drops what is remembered of a reboot that is no longer needed.
func (m *Machine) ForgetReboot() error {
	return errors.Join(m.Store.SetPostponement(nil), m.Store.SetSetback(nil), m.Store.SetHeld(""))
}
