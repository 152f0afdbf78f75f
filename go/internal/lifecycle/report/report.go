// Package report turns the stored departure into what people and scripts read.
package report

import (
	"cmp"
	"time"

	"slipway/internal/lifecycle/state"
)

// The outcomes that are not stored, but follow from the rest of the state.
const (
	None    state.Outcome = "none"    // There has been no departure.
	Running state.Outcome = "running" // It is under way.
	// CutOff means that the machine went down in mid-departure.
	CutOff state.Outcome = "cut-off"
	// Returning and Unhealthy take the place of Clean after the boot, until the node is back at work. It is
	// unhealthy if one of the operator's commands says so.
	Returning state.Outcome = "returning"
	Unhealthy state.Outcome = "unhealthy"
)

// Outcomes are all that a Report can have.
var Outcomes = []state.Outcome{
	None, Running, state.Clean, state.Forced, state.Failed, state.Cancelled, state.Interrupted, CutOff, Returning, Unhealthy,
}

// Report is a departure's timeline. Its times are seconds from when it began.
type Report struct {
	Outcome     state.Outcome `json:"outcome"`
	Trigger     state.Trigger `json:"trigger,omitempty"`
	Began       time.Time     `json:"began,omitzero"`
	Seconds     float64       `json:"seconds"`
	Error       string        `json:"error,omitempty"`
	Hurried     bool          `json:"hurried"`
	NodeDeleted bool          `json:"nodeDeleted"`
	NodeKept    string        `json:"nodeKept,omitempty"`
	// StoppedIn is the phase that was cut off or interrupted.
	StoppedIn state.Phase  `json:"stoppedIn,omitempty"`
	Phases    []Span       `json:"phases"`
	Pods      []Pod        `json:"pods"`
	Waiting   []state.Wait `json:"waiting"`
	// Problems are what keeps the node from returning.
	Problems []string `json:"problems,omitempty"`
}

// Span is a stretch of a departure. One that is not Finished ends where the departure was last seen.
type Span struct {
	Name     string  `json:"name"`
	Start    float64 `json:"start"`
	End      float64 `json:"end"`
	Finished bool    `json:"finished"`
	Error    string  `json:"error,omitempty"`
}

// Pod is the time from the first request for a pod's eviction until it was gone.
type Pod struct {
	Span
	Forced  bool   `json:"forced"`
	Blocker string `json:"blocker,omitempty"`
	Stays   string `json:"stays,omitempty"`
	Note    string `json:"note,omitempty"`
}

// OfRequest describes a departure, which may be nil, with the result of one of its requests.
func OfRequest(request state.Request, d *state.Departure) Report {
	if d == nil {
		d = &state.Departure{Start: request.Departure, Seen: request.Finished, BootID: request.BootID}
	}
	own := *d
	own.Trigger, own.Outcome, own.Error, own.Hurry = request.Trigger, request.Outcome, request.Error, request.Hurry
	return Of(state.View{Lifecycle: &state.Lifecycle{Departure: &own}, BootID: own.BootID})
}

// Of describes the last departure.
func Of(view state.View) Report {
	d := view.Departure
	r := Report{Outcome: None, Phases: []Span{}, Pods: []Pod{}, Waiting: []state.Wait{}}
	if d == nil {
		return r
	}
	since := func(uptime time.Duration) float64 { return max(uptime-d.Start, 0).Round(time.Millisecond).Seconds() }
	span := func(name string, start, end time.Duration) Span {
		if end == 0 {
			return Span{Name: name, Start: since(start), End: since(d.Seen)}
		}
		return Span{Name: name, Start: since(start), End: since(end), Finished: true}
	}
	r.Trigger, r.Began, r.Seconds, r.Error = d.Trigger, d.Began, since(d.Seen), d.Error
	r.Hurried, r.NodeDeleted, r.NodeKept = d.Hurry, d.NodeDeleted, d.Kept
	if r.Outcome = outcome(view); r.Outcome == CutOff || r.Outcome == state.Interrupted {
		r.StoppedIn = d.Phase()
	}
	r.Waiting, r.Problems = append(r.Waiting, d.Waiting...), view.AllProblems()
	for _, step := range d.Steps {
		phase := span(string(step.Phase), step.Start, step.End)
		phase.Error = step.Error
		r.Phases = append(r.Phases, phase)
		if r.Error == "" {
			r.Error = step.Error
		}
	}
	for _, pod := range d.Pods {
		described := Pod{Span: Span{Name: pod.Name}, Forced: pod.Forced, Blocker: pod.Blocker, Stays: pod.Stays, Note: pod.Note}
		if pod.Stays == "" {
			described.Span = span(pod.Name, cmp.Or(pod.Asked, pod.Evicted, pod.Gone, d.Seen), pod.Gone)
		}
		r.Pods = append(r.Pods, described)
	}
	return r
}

func outcome(view state.View) state.Outcome {
	d := view.Departure
	clearing, booted := d.Phase() == state.Clearing, d.BootID != view.BootID
	switch open := d.Outcome == "" || (clearing && d.Steps[len(d.Steps)-1].End == 0); {
	case open && booted:
		return CutOff
	case open && !clearing && !view.Plan.Working:
		return state.Interrupted
	case open:
		return Running
	case clearing && d.Steps[len(d.Steps)-1].Error != "":
		return state.Failed
	case d.Outcome != state.Clean || !booted || d.Stayed:
		return d.Outcome
	case len(view.AllProblems()) > 0:
		return Unhealthy
	case d.HoldsSlot || len(view.Debtors(state.OwesCordon)) > 0:
		return Returning
	}
	return d.Outcome
}
