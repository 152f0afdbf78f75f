package plan

import (
	"fmt"
	"slices"
	"strings"

	"slipway/internal/addons/manifest"
)

// Summary is the plan as it is printed. It has the names of objects, and never their content.
type Summary struct {
	Timeout string         `json:"timeout"`
	Addons  []AddonSummary `json:"addons"`
	// Assumed are the custom kinds that are used, and whose CRD no add-on brings.
	Assumed []string `json:"assumedKinds"`
}

// AddonSummary is one add-on of a Summary.
type AddonSummary struct {
	Name      string        `json:"name"`
	Namespace string        `json:"namespace"`
	Wave      int           `json:"wave"`
	Needs     []string      `json:"needs"`
	Timeout   string        `json:"timeout,omitempty"`
	Steps     []StepSummary `json:"steps"`
	Ready     []string      `json:"ready"`
}

// StepSummary is the pre-manifests, the chart or the post-manifests of an add-on.
type StepSummary struct {
	Step    string   `json:"step"`
	Chart   string   `json:"chart,omitempty"`
	Release string   `json:"release,omitempty"`
	Objects []string `json:"objects"`
}

// Summary describes the plan.
func (p *Plan) Summary() Summary {
	summary := Summary{Timeout: p.Timeout.String(), Addons: []AddonSummary{}, Assumed: []string{}}
	for _, addon := range p.Addons {
		summary.Addons = append(summary.Addons, addon.summary())
	}
	for object := range p.all {
		kind := object.Key().GroupKind
		if _, known := p.definitions[kind]; !known && slices.Contains(p.Addons, object.Addon) &&
			!manifest.IsBuiltIn(kind.Group) && !slices.Contains(summary.Assumed, kind.String()) {
			summary.Assumed = append(summary.Assumed, kind.String())
		}
	}
	return summary
}

func (a *Addon) summary() AddonSummary {
	summary := AddonSummary{Name: a.Name, Namespace: a.Namespace, Wave: a.Wave, Needs: []string{}, Steps: []StepSummary{}, Ready: []string{}}
	if a.Timeout.Duration > 0 {
		summary.Timeout = a.Timeout.Duration.String()
	}
	for _, needed := range a.After {
		summary.Needs = append(summary.Needs, needed.Name)
	}
	add := func(step StepSummary, objects []*manifest.Object) {
		step.Objects = make([]string, len(objects))
		for i, object := range objects {
			step.Objects[i] = object.Key().String()
		}
		if len(objects) > 0 || step.Chart != "" {
			summary.Steps = append(summary.Steps, step)
		}
	}
	add(StepSummary{Step: "pre"}, a.Steps[Pre])
	if c := a.Release; c != nil {
		add(StepSummary{Step: "chart", Chart: c.Name + "-" + c.Version, Release: c.Release}, slices.Concat(a.Steps[CRDs:Post]...))
	}
	add(StepSummary{Step: "post"}, a.Steps[Post])
	for _, condition := range a.Ready {
		text := condition.Kind + " " + condition.Name
		if condition.Type != "" {
			text += fmt.Sprintf(" %s=%s", condition.Type, condition.Status)
		}
		if condition.JSONPath != "" {
			text += " " + strings.TrimSuffix(condition.JSONPath+"="+condition.Value, "=")
		}
		summary.Ready = append(summary.Ready, text)
	}
	return summary
}

// Text lists the add-ons, each numbered by its wave.
func (s Summary) Text() string {
	lines := []string{fmt.Sprintf("%s within %s. Each starts when those that it needs are ready.", count(len(s.Addons), "add-on"), s.Timeout)}
	for _, addon := range s.Addons {
		line := fmt.Sprintf("%d. %s, in %s", addon.Wave, addon.Name, addon.Namespace)
		if addon.Timeout != "" {
			line += ", within " + addon.Timeout
		}
		if len(addon.Needs) > 0 {
			line += ", after " + strings.Join(addon.Needs, ", ")
		}
		lines = append(lines, line)
		for _, step := range addon.Steps {
			line := fmt.Sprintf("     %-5s  %s", step.Step, count(len(step.Objects), "object"))
			if step.Chart != "" {
				line += fmt.Sprintf(" from %s, as the release %s", step.Chart, step.Release)
			}
			lines = append(lines, line)
		}
		for _, condition := range addon.Ready {
			lines = append(lines, "     ready  "+condition)
		}
	}
	if len(s.Assumed) > 0 {
		lines = append(lines, "No add-on brings the CRD of these kinds, so the cluster must: "+strings.Join(s.Assumed, ", "))
	}
	return strings.Join(lines, "\n")
}

// Mermaid draws the add-ons, with an arrow from each to those that wait for it.
func (s Summary) Mermaid() string {
	lines := []string{"flowchart LR"}
	// A name can be no identifier, since "end" is a keyword and a hyphen may begin an arrow.
	id := map[string]int{}
	for i, addon := range s.Addons {
		id[addon.Name] = i
		lines = append(lines, fmt.Sprintf("  n%d[%q]", i, addon.Name))
		for _, needed := range addon.Needs {
			lines = append(lines, fmt.Sprintf("  n%d --> n%d", id[needed], i))
		}
	}
	return strings.Join(lines, "\n")
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
