package diff

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/cli/colour"
	"slipway/internal/host/printable"
)

// Action is what would be done to an object.
type Action string

// Only prune deletes.
const (
	Create Action = "create"
	Update Action = "update"
	Delete Action = "delete"
)

// Report is what a run would change.
type Report struct {
	Addons []Addon `json:"addons"`
}

// Addon is what would change of one add-on.
type Addon struct {
	Name      string   `json:"name"`
	Release   string   `json:"release,omitempty"` // install or upgrade, if Helm would make a revision.
	Hooks     []string `json:"hooks,omitempty"`
	Changes   []Change `json:"changes"`
	Left      []string `json:"left,omitempty"`      // What it has dropped, and would stay.
	Unchecked string   `json:"unchecked,omitempty"` // Why its chart is not shown.
	Error     string   `json:"error,omitempty"`
}

// Change is what would change of one object.
type Change struct {
	Object    string `json:"object"`
	Action    Action `json:"action"`
	Diff      string `json:"diff,omitempty"`      // Empty if only the owners of its fields would change.
	Unchecked string `json:"unchecked,omitempty"` // Why the diff is the manifest's, and not the server's.
	Error     string `json:"error,omitempty"`

	result *unstructured.Unstructured // Of the server's dry run.
}

// Err names the add-ons that would fail.
func (r Report) Err() error {
	var names []string
	for _, addon := range r.Addons {
		if addon.fails() {
			names = append(names, addon.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return errors.New("would fail: " + strings.Join(names, ", "))
}

func (a Addon) fails() bool {
	return a.Error != "" || slices.ContainsFunc(a.Changes, func(change Change) bool { return change.Error != "" })
}

// Text gives each change its diff, and ends with a line for each add-on.
func (r Report) Text(paint colour.Paint) string {
	if len(r.Addons) == 0 {
		return "The file has no add-ons."
	}
	var details, summaries []string
	for _, addon := range r.Addons {
		for _, change := range addon.Changes {
			details = append(details, change.lines(addon.Name, paint)...)
		}
		for _, line := range addon.summary() {
			summaries = append(summaries, printable.Line(line))
		}
	}
	return strings.Join(slices.Concat(details, summaries), "\n")
}

func (c Change) lines(addon string, paint colour.Paint) []string {
	heading := fmt.Sprintf("%s: %s %s", addon, c.Action, c.Object)
	switch {
	case c.Error != "":
		return []string{paint(colour.Red, printable.Line(heading+" would fail: "+c.Error)), ""}
	case c.Unchecked != "":
		heading += " (not tried on the server: " + c.Unchecked + ")"
	case c.Diff == "":
		heading += " (only the owners of its fields change)"
	}
	lines := []string{paint(colour.Yellow, printable.Line(heading))}
	// YAML has escaped whatever a terminal would obey.
	for line := range strings.Lines(c.Diff) {
		switch line = strings.TrimSuffix(line, "\n"); line[0] {
		case '+':
			line = paint(colour.Green, line)
		case '-':
			line = paint(colour.Red, line)
		}
		lines = append(lines, line)
	}
	return append(lines, "")
}

func (a Addon) summary() []string {
	var parts []string
	if a.Release != "" {
		parts = append(parts, a.Release+" the release")
	}
	counts := map[Action]int{}
	for _, change := range a.Changes {
		counts[change.Action]++
	}
	for _, action := range []Action{Create, Update, Delete} {
		if counts[action] > 0 {
			parts = append(parts, fmt.Sprintf("%s %d", action, counts[action]))
		}
	}
	if a.Unchecked != "" {
		parts = append(parts, "its chart is not shown: "+a.Unchecked)
	}
	if a.fails() {
		parts = append(parts, strings.TrimSuffix("would fail: "+a.Error, ": "))
	}
	lines := []string{a.Name + ": " + cmp.Or(strings.Join(parts, ", "), "unchanged")}
	if len(a.Hooks) > 0 {
		lines = append(lines, a.Name+": its hooks would run: "+strings.Join(a.Hooks, ", "))
	}
	if len(a.Left) > 0 {
		lines = append(lines, a.Name+": these are no longer in it, and would stay: "+strings.Join(a.Left, ", "))
	}
	return lines
}
