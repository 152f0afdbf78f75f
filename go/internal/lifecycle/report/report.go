// Package report turns the stored departure into what people and scripts read.
package report

import (
	"cmp"
	"time"

	"slipway/internal/lifecycle/state"
)

// The outcomes that are not stored, but follow from a departure's having none.
const (
	None    state.Outcome = "none"    // There has been no departure.
	Running state.Outcome = "running" // It is under way.
	// Interrupted means that its process ended in this boot. The next trigger resumes it.
	Interrupted state.Outcome = "interrupted"
	// CutOff means that the machine went down in mid-departure.
	CutOff state.Outcome = "cut-off"
)

// Outcomes are all that a Report can have.
var Outcomes = []state.Outcome{None, Running, state.Clean, state.Forced, state.Failed, state.Cancelled, Interrupted, CutOff}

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

// Of describes a departure, which may be nil, as seen at an uptime of a boot.
func Of(d *state.Departure, bootID string, now time.Duration) Report {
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
	if r.Outcome = outcome(d, bootID, now); r.Outcome == CutOff || r.Outcome == Interrupted {
		r.StoppedIn = d.Phase()
	}
	r.Waiting = append(r.Waiting, d.Waiting...)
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

func outcome(d *state.Departure, bootID string, now time.Duration) state.Outcome {
	clearing := d.Phase() == state.Clearing
	switch open := d.Outcome == "" || (clearing && d.Steps[len(d.Steps)-1].End == 0); {
	case open && d.BootID != bootID:
		return CutOff
	case open && !clearing && now > d.Seen+state.Stalled:
		return Interrupted
	case open:
		return Running
	case clearing && d.Steps[len(d.Steps)-1].Error != "":
		return state.Failed
	}
	return d.Outcome
}
