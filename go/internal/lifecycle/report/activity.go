package report

import (
	"slices"
	"strings"

	"slipway/internal/fleet/member"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// ActivityOf sums up for the fleet what the node is doing, and what it waits for. The mark is its cordon's reason.
func ActivityOf(view state.View, mark state.Trigger) (activity member.Activity, detail string) {
	const few = 3
	status := StatusOf(view)
	standing := func(match func(*state.Request) bool) bool { return slices.ContainsFunc(view.Standing(), match) }
	switch {
	case view.Plan.Abrupt:
		return member.GoingDown, "powering off"
	case mark == state.Down && view.Plan.Departing:
		return member.Down, "it waits for its power-off, or for 'slipway-fleet up'"
	case mark == state.Down && len(status.Problems) == 0:
		return member.Down, "it waits for the other nodes, or for 'slipway-fleet up'"
	case standing(func(r *state.Request) bool {
		return r.Trigger == state.Reboot && r.Departure != 0 && r.Outcome == state.Clean
	}):
		return member.GoingDown, drain.Summarise(status.Waiting, few) // The shutdown looks at the node once more.
	case view.Plan.Working:
		return member.Draining, drain.Summarise(status.Waiting, few)
	case standing(func(r *state.Request) bool {
		return r.Departure != 0 && !r.Held && (r.Forced || r.Outcome != state.Failed)
	}):
		return member.GoingDown, ""
	case status.State == string(Running):
		return member.Waiting, drain.Summarise(status.Waiting, few)
	case len(status.Problems) > 0:
		return member.Unhealthy, strings.Join(status.Problems, "; ")
	case len(status.Undoing) > 0:
		return member.Returning, "still to be undone: the " + strings.Join(status.Undoing, ", the ")
	case mark == state.Drain || mark == state.Leave:
		if last := view.Departure; last != nil && last.Outcome != state.Clean && last.Outcome != state.Forced {
			return member.Blocked, "the drain did not finish: " + last.Error
		}
		return member.Drained, ""
	case status.Reboot != nil && status.Reboot.Error == "":
		return member.Postponed, drain.Summarise(status.Reboot.Waiting, few)
	case status.Reboot != nil:
		return member.Blocked, status.Reboot.Error
	case view.Lately().Held != "":
		return member.Blocked, view.Lately().Held
	}
	return member.Idle, ""
}
