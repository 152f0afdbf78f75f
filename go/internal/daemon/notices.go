package daemon

import (
	"slices"
	"time"

	"slipway/internal/daemon/notice"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

// lastMoments is the time that a drain gets when a notice's own has passed. A machine that still runs
// then usually has about as long again.
const lastMoments = 25 * time.Second

// requestForNotices keeps one request for each of the provider's notices, and reports whether it changed any.
func (d *daemon) requestForNotices(view state.View) (changed bool) {
	if !d.noticesKnown {
		return false
	}
	var advice *notice.Notice // Only one is remembered, so only the last is followed.
	for _, current := range d.notices {
		if current.Advice {
			advice = &current
		} else {
			changed = d.followNotice(view, current) || changed
		}
	}
	if advice != nil {
		changed = d.followAdvice(view, *advice) || changed
	}
	unlisted := func(r *state.Request) bool {
		return r.Trigger == state.Notice && !slices.ContainsFunc(d.notices, func(n notice.Notice) bool {
			return n.ID == r.NoticeID || (n.Advice && r.Kind == lifecycle.Advice)
		})
	}
	if !slices.ContainsFunc(view.Standing(), unlisted) {
		return changed
	}
	why := "the provider withdrew its notice"
	if d.Notices == nil {
		why = "the daemon was started again"
	}
	d.withdraw(why, unlisted)
	return true
}

func (d *daemon) followNotice(view state.View, current notice.Notice) (changed bool) {
	deadline, passed := current.Due, current.Due <= view.Now
	if passed {
		deadline = view.Now + lastMoments
	}
	known := view.Find(func(r *state.Request) bool { return !r.Over && r.Kind == lifecycle.Notice && r.NoticeID == current.ID })
	if len(known) > 0 {
		moved := deadline - known[0].Deadline
		// Only a time that the provider has named can be a postponement.
		if moved.Abs() <= notice.Jitter || (moved > 0 && (passed || current.Untimed)) {
			return false
		}
		_ = d.store.Reschedule(known[0].ID, deadline) // Its run reports a state that cannot be written.
		return true
	}
	if last := view.Departure; !current.Ends && passed {
		if current.Unannounced || (last != nil && last.BootID != view.BootID && last.NoticeID == current.ID && !last.Stayed) {
			d.ignored.Info("Ignoring the notice that this machine has already come back from: " + current.What)
			return false
		}
	}
	d.Machine.Submit(state.Request{
		Kind: lifecycle.Notice, Why: current.Describe(view.Now), NoticeID: current.ID, Ends: current.Ends,
		Deadline: deadline, Evict: d.Drain, Delete: current.Ends && d.Delete != DeleteNever,
	})
	return true
}

// followAdvice drains once for a piece of advice. If the machine is then not taken within as long again, it returns.
func (d *daemon) followAdvice(view state.View, current notice.Notice) (changed bool) {
	if view.Advice == current.ID {
		return false
	}
	if view.StandingOf(lifecycle.Advice) == nil {
		d.Machine.Submit(state.Request{
			Kind: lifecycle.Advice, Why: current.What, NoticeID: current.ID, Evict: d.Drain,
			Deadline: view.Now + d.DrainTimeout, Expires: view.Now + 2*d.DrainTimeout,
		})
	}
	_ = d.store.FollowAdvice(current.ID) // Submit has reported a state that cannot be written.
	return true
}
