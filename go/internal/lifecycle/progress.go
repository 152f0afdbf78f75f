package lifecycle

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

const (
	firstLog    = 2 * time.Second
	logInterval = 10 * time.Second
)

func (r *run) report(progress drain.Progress) {
	changed := progress.Phase != r.progress.Phase || !slices.Equal(progress.Pods, r.progress.Pods) ||
		!slices.Equal(progress.Waiting, r.progress.Waiting)
	if r.progress = progress; changed {
		r.note(r.Store.Drained(r.id, progress.Phase, progress.Pods, progress.Waiting))
	}
	r.say(progress.Waiting)
}

func (r *run) wait(waiting []state.Wait) {
	r.note(r.Store.Wait(r.id, waiting))
	r.say(waiting)
}

// say names what the departure waits for.
func (r *run) say(waiting []state.Wait) {
	if len(waiting) == 0 {
		return
	}
	now, left := r.now(), r.left().Round(time.Second)
	r.Host.Status(fmt.Sprintf("Leaving, %s left; waiting for %s", left, drain.Summarise(waiting, 2)))
	if r.logged == 0 { // Most waits are over before they are worth a line.
		r.logged = now + firstLog - logInterval
	}
	if now >= r.logged+logInterval {
		r.logged = now
		slog.Info(fmt.Sprintf("Waiting, for at most %s, for %s", left, drain.Summarise(waiting, 20)))
	}
}

// Tally counts what became of a drain's pods.
func Tally(pods []state.Pod) string {
	var evicted, forced, staying int
	for _, pod := range pods {
		switch {
		case pod.Stays != "":
			staying++
		case pod.Forced:
			forced++
		case pod.Gone != 0:
			evicted++
		}
	}
	if forced > 0 {
		return fmt.Sprintf("%d evicted, %d deleted while blocked, %d staying", evicted, forced, staying)
	}
	return fmt.Sprintf("%d evicted, %d staying", evicted, staying)
}
