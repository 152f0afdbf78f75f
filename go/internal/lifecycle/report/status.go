package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"slipway/internal/lifecycle/drain"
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
	// Undoing is what requests that are over have left, and Problems what keeps that from being undone.
	Undoing  []string `json:"undoing,omitempty"`
	Problems []string `json:"problems,omitempty"`
	// Reboot is why a reboot that is wanted does not happen at present.
	Reboot *Reboot `json:"reboot,omitempty"`
	// RolledBack is why the node gave up on a system, until a newer one has been healthy.
	RolledBack string `json:"rolledBack,omitempty"`
}

// Reboot is one that work postpones, or that has backed out.
type Reboot struct {
	// State is "postponed" or "blocked". SecondsLeft is until the postponement ends, or until the next try.
	State       string       `json:"state"`
	SecondsLeft float64      `json:"secondsLeft"`
	Waiting     []state.Wait `json:"waiting,omitempty"`
	Error       string       `json:"error,omitempty"`
	// SparingSeconds is for how long a try asks only for the pods that blocked.
	SparingSeconds float64 `json:"sparingSeconds,omitempty"`
}

func rebootOf(view state.View) *Reboot {
	switch recent := view.Lately(); {
	case view.Plan.Departing:
	case recent.Postponement != nil && view.Now < recent.Postponement.Until:
		return &Reboot{State: "postponed", SecondsLeft: secondsUntil(recent.Postponement.Until, view), Waiting: recent.Postponement.Waiting}
	case recent.Setback != nil:
		reboot := &Reboot{State: "blocked", SecondsLeft: secondsUntil(recent.Setback.Retry, view), Error: recent.Setback.Error}
		if len(recent.Setback.Blockers) > 0 {
			reboot.SparingSeconds = secondsUntil(recent.Setback.FullRetry, view)
		}
		return reboot
	}
	return nil
}

func (r Reboot) String() string {
	left := drain.Days(time.Duration(r.SecondsLeft) * time.Second)
	if r.Error == "" {
		return fmt.Sprintf("A reboot is postponed, for at most %s more, by %s", left, drain.Summarise(r.Waiting, 10))
	}
	text := fmt.Sprintf("A reboot has backed out, and may be tried again in %s: %s", left, r.Error)
	if r.SparingSeconds > 0 {
		text += fmt.Sprintf("\n  For the next %s, a try evicts other pods only once its blockers have yielded", drain.Days(time.Duration(r.SparingSeconds)*time.Second))
	}
	return text
}

const idle = "idle"

// DepartureStatus describes this boot's departure.
func DepartureStatus(view state.View) Status {
	d := view.Current()
	if d == nil {
		return Status{State: idle, Waiting: []state.Wait{}}
	}
	r := Of(view)
	status := Status{State: string(r.Outcome), Trigger: d.Trigger, Hurried: d.Hurry, Error: r.Error, Waiting: r.Waiting}
	if r.Outcome == Running || r.Outcome == state.Interrupted {
		status.Phase, status.SecondsLeft = d.Phase(), secondsUntil(d.Deadline, view)
	}
	return status
}

func secondsUntil(deadline time.Duration, view state.View) float64 {
	return max(deadline-view.Now, 0).Round(time.Second).Seconds()
}

// StatusOf describes the departure, or else a request that waits for a slot, and what is left to undo.
func StatusOf(view state.View) Status {
	status := DepartureStatus(view)
	queueing := view.Find(func(r *state.Request) bool { return !r.Over && r.Outcome == "" && r.Departure == 0 })
	if len(queueing) > 0 && status.State != string(Running) {
		r := queueing[0]
		status = Status{
			State: string(Running), Trigger: cmp.Or(r.Trigger, state.Trigger(r.Kind)), Phase: state.Locking,
			SecondsLeft: secondsUntil(r.Deadline, view), Waiting: append([]state.Wait{}, r.Waiting...),
		}
	}
	for _, left := range leftovers {
		if len(view.Debtors(left.debt)) > 0 && !view.Plan.Departing {
			status.Undoing = append(status.Undoing, left.name)
		}
	}
	if d := view.Departure; d != nil && d.HoldsSlot && d.BootID != view.BootID && !slices.Contains(status.Undoing, slot) {
		status.Undoing = append(status.Undoing, slot)
	}
	status.Problems, status.Reboot = view.AllProblems(), rebootOf(view)
	if rejection := view.Generations.Unmended(view.Generations.Healthy, view.Generations.Healthy); rejection != nil && rejection.BootID != view.BootID {
		status.RolledBack = rejection.Why
	}
	return status
}

const slot = "slot"

var leftovers = []struct {
	debt state.Debt
	name string
}{{state.OwesNode, "deletion"}, {state.OwesCordon, "cordon"}, {state.OwesSlot, slot}}

func (s Status) String() string {
	lines := []string{s.departure()}
	if len(s.Undoing) > 0 {
		lines = append(lines, "Still to be undone: the "+strings.Join(s.Undoing, ", the "))
	}
	for _, problem := range s.Problems {
		lines = append(lines, "  held up, because "+problem)
	}
	if s.Reboot != nil {
		lines = append(lines, s.Reboot.String())
	}
	if s.RolledBack != "" {
		lines = append(lines, "The node was rolled back, since "+s.RolledBack)
	}
	return strings.Join(lines, "\n")
}

func (s Status) departure() string {
	var lines []string
	switch left := time.Duration(s.SecondsLeft) * time.Second; state.Outcome(s.State) {
	case idle:
		return "No departure is under way"
	case Running:
		lines = append(lines, fmt.Sprintf("Leaving (%s): phase %s, %s left", s.Trigger, s.Phase, left))
	case state.Interrupted:
		lines = append(lines, fmt.Sprintf("The departure (%s) was interrupted in the phase %s: its process ended, or is suspended", s.Trigger, s.Phase))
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
