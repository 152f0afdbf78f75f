package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Status is how an add-on ended.
type Status string

// An add-on is skipped when one that it needs has failed, or when the run never got the Lease.
const (
	Ready   Status = "ready"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Report is how a run ended.
type Report struct {
	Error  string   `json:"error,omitempty"` // What kept the run from starting.
	Addons []Result `json:"addons"`
}

// Result is how one add-on ended.
type Result struct {
	Name      string   `json:"name"`
	Status    Status   `json:"status"`
	Changed   bool     `json:"changed"`
	Seconds   float64  `json:"seconds"`
	Error     string   `json:"error,omitempty"`
	Object    string   `json:"object,omitempty"`
	Events    []string `json:"events,omitempty"`
	Unapplied []string `json:"skippedSteps,omitempty"`
	Because   []string `json:"skippedBecause,omitempty"` // The failed add-ons that it needs.
}

// Succeeded reports whether every add-on is ready.
func (r Report) Succeeded() bool {
	return !slices.ContainsFunc(r.Addons, func(result Result) bool { return result.Status != Ready })
}

// Err sums up a run that did not succeed.
func (r Report) Err() error {
	if r.Succeeded() {
		return nil
	}
	names := map[Status][]string{}
	for _, result := range r.Addons {
		names[result.Status] = append(names[result.Status], result.Name)
	}
	text := r.Error
	if text == "" {
		text = "failed: " + strings.Join(names[Failed], ", ")
	}
	if len(names[Skipped]) > 0 {
		text += "; skipped: " + strings.Join(names[Skipped], ", ")
	}
	return errors.New(text)
}

// Text gives each add-on a line, and a failed one its events and the steps that it never reached.
func (r Report) Text() string {
	if len(r.Addons) == 0 {
		return "The file has no add-ons."
	}
	var lines []string
	for _, result := range r.Addons {
		detail := "unchanged"
		switch {
		case result.Status == Failed:
			detail = result.Error
		case len(result.Because) > 0:
			detail = "it needs " + strings.Join(result.Because, " and ") + ", which failed"
		case result.Status == Skipped:
			detail = "the run did not get the Lease"
		case result.Changed:
			detail = fmt.Sprintf("applied in %gs", result.Seconds)
		}
		lines = append(lines, fmt.Sprintf("%-7s  %s: %s", result.Status, result.Name, detail))
		if result.Object != "" && len(result.Events) == 0 {
			lines = append(lines, fmt.Sprintf("           %s has no events", result.Object))
		}
		for _, event := range result.Events {
			lines = append(lines, "           event: "+event)
		}
		if len(result.Unapplied) > 0 {
			lines = append(lines, "           skipped: its "+strings.Join(result.Unapplied, ", "))
		}
	}
	return strings.Join(lines, "\n")
}
