package lifecycle

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"slipway/internal/host/boot"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

const logInterval = 10 * time.Second

func (a *attempt) report(progress drain.Progress) {
	changed := progress.Phase != a.progress.Phase || !slices.Equal(progress.Pods, a.progress.Pods) ||
		!slices.Equal(progress.Waiting, a.progress.Waiting)
	if a.progress = progress; changed {
		a.save(func(d *state.Departure) {
			d.Enter(progress.Phase, d.Seen)
			d.Pods, d.Waiting = progress.Pods, progress.Waiting
		})
	}
	a.say(progress.Waiting)
}

func (a *attempt) wait(waiting []state.Wait) {
	a.save(func(d *state.Departure) { d.Waiting = waiting })
	a.say(waiting)
}

// say names what the departure waits for.
func (a *attempt) say(waiting []state.Wait) {
	if len(waiting) == 0 {
		return
	}
	now := boot.Uptime()
	left := max(a.plan.Deadline-now, 0).Round(time.Second)
	if a.Status != nil {
		a.Status(fmt.Sprintf("Leaving, %s left; waiting for %s", left, drain.Summarise(waiting, 2)))
	}
	if now >= a.logged+logInterval {
		a.logged = now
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
