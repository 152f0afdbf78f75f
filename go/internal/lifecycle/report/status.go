package report

import (
	"fmt"
	"strings"
	"time"

	"slipway/internal/lifecycle/state"
)

// Status is what the node is doing now.
type Status struct {
	// State is "idle", or the outcome of this boot's departure, "running" included.
	State       string        `json:"state"`
	Trigger     state.Trigger `json:"trigger,omitempty"`
	Phase       state.Phase   `json:"phase,omitempty"`
	SecondsLeft float64       `json:"secondsLeft"`
	Hurried     bool          `json:"hurried"`
	Error       string        `json:"error,omitempty"`
	Waiting     []state.Wait  `json:"waiting"`
}

const idle = "idle"

// StatusOf describes the state as seen at an uptime of a boot.
func StatusOf(stored state.State, bootID string, now time.Duration) Status {
	d := stored.Current(bootID)
	if d == nil {
		return Status{State: idle, Waiting: []state.Wait{}}
	}
	r := Of(d, bootID, now)
	status := Status{State: string(r.Outcome), Trigger: d.Trigger, Hurried: d.Hurry, Error: r.Error, Waiting: r.Waiting}
	if r.Outcome == Running || r.Outcome == Interrupted {
		status.Phase, status.SecondsLeft = d.Phase(), max(d.Deadline-now, 0).Round(time.Second).Seconds()
	}
	return status
}

func (s Status) String() string {
	var lines []string
	switch left := time.Duration(s.SecondsLeft) * time.Second; state.Outcome(s.State) {
	case idle:
		return "No departure is under way"
	case Running:
		lines = append(lines, fmt.Sprintf("Leaving (%s): phase %s, %s left", s.Trigger, s.Phase, left))
	case Interrupted:
		lines = append(lines, fmt.Sprintf("The departure (%s) was interrupted in the phase %s, with %s left: the same command resumes it", s.Trigger, s.Phase, left))
	case state.Failed:
		return fmt.Sprintf("The departure (%s) failed: %s", s.Trigger, s.Error)
	default:
		return fmt.Sprintf("The departure (%s) is complete, and was %s", s.Trigger, s.State)
	}
	for _, wait := range s.Waiting {
		lines = append(lines, fmt.Sprintf("  waiting for %s %s: %s", wait.Kind, wait.Name, wait.Reason))
	}
	return strings.Join(lines, "\n")
}
