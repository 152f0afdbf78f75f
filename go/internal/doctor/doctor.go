// Package doctor asks the live machine whether its next shutdown and boot will go right. It changes
// nothing, and finds out for itself what it is not told, so that it needs no module of ours.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"slipway/internal/cli/colour"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// Options are what the operator, or the machine's flags, said. An empty one is found out.
type Options struct {
	Node, Kubeconfig, Socket, KubeletUnit string
	StateDir, Delete, BootID              string
	// NodeIsTyped says that the operator has named the Node, so that the credential's name does not count.
	NodeIsTyped bool
	// Drain has the times that count where no daemon is installed.
	Drain drain.Setting
	// SettingsFaults are what is wrong with the machine's file of flags.
	SettingsFaults []string
}

// Severity says whether a finding fails the check-up.
type Severity string

// The severities.
const (
	Fault   Severity = "fault"
	Warning Severity = "warning"
)

// Finding is one thing that is amiss.
type Finding struct {
	Severity Severity `json:"severity"`
	Check    string   `json:"check"`
	Problem  string   `json:"problem"`
	Remedy   string   `json:"remedy"`
}

// Report is the result of a check-up.
type Report struct {
	Healthy  bool      `json:"healthy"`
	Findings []Finding `json:"findings"`
	Passed   []string  `json:"passed"`
	// Skipped says, for each check that does not apply here, why not.
	Skipped map[string]string `json:"skipped"`
	// Blockers are the pods that a drain would wait for now.
	Blockers []state.Wait `json:"blockers"`
	// Pods is what a drain would do with each.
	Pods              []drain.Prospect `json:"pods,omitempty"`
	CredentialExpires time.Time        `json:"credentialExpires,omitzero"`
	// WorstCaseSeconds is how long the node's own units can hold up a shutdown.
	WorstCaseSeconds float64 `json:"worstCaseSeconds"`
}

// exam is a check-up under way.
type exam struct {
	Options
	machine
	report Report
	check  string
}

func (e *exam) add(severity Severity, remedy, format string, args ...any) {
	problem := strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")
	e.report.Findings = append(e.report.Findings, Finding{severity, e.check, problem, remedy})
}

func (e *exam) fault(remedy, format string, args ...any) { e.add(Fault, remedy, format, args...) }

func (e *exam) warn(remedy, format string, args ...any) { e.add(Warning, remedy, format, args...) }

func (e *exam) skip(why string) { e.report.Skipped[e.check] = why }

func (e *exam) checkSettings(context.Context) {
	for _, fault := range e.SettingsFaults {
		e.fault("repair the file, and restart the daemon; until then the setting has no effect", "%s", fault)
	}
}

// Run carries out a check-up.
func Run(ctx context.Context, options Options) Report {
	e := &exam{Options: options, report: Report{Findings: []Finding{}, Passed: []string{}, Skipped: map[string]string{}, Blockers: []state.Wait{}}}
	for _, check := range []struct {
		name string
		run  func(context.Context)
	}{
		{"machine", e.discover}, {"settings", e.checkSettings}, {"state", e.checkState},
		{"daemon", e.checkDaemon}, {"order", e.checkOrder}, {"scopes", e.checkScopes},
		{"inhibitor", e.checkInhibitor}, {"kubelet", e.checkKubelet}, {"credential", e.checkCredential}, {"pods", e.checkPods},
		{"runtime", e.checkRuntime}, {"registries", e.checkRegistries}, {"dns", e.checkDNS}, {"hardware", e.checkHardware},
	} {
		before := len(e.report.Findings)
		e.check = check.name
		if check.run(ctx); len(e.report.Findings) == before && e.report.Skipped[check.name] == "" {
			e.report.Passed = append(e.report.Passed, check.name)
		}
	}
	e.report.WorstCaseSeconds = e.worstCase().Seconds()
	e.report.Healthy = !slices.ContainsFunc(e.report.Findings, func(f Finding) bool { return f.Severity == Fault })
	return e.report
}

// Text is the report for people.
func (r Report) Text(paint colour.Paint) string {
	var text strings.Builder
	faults := 0
	for _, finding := range r.Findings {
		shade := colour.Yellow
		if finding.Severity == Fault {
			shade, faults = colour.Red, faults+1
		}
		fmt.Fprintf(&text, "%s %s: %s\n    remedy: %s\n", paint(shade, string(finding.Severity)), finding.Check, finding.Problem, finding.Remedy)
	}
	fmt.Fprintf(&text, "%s %s\n", paint(colour.Green, "ok"), cmp.Or(strings.Join(r.Passed, ", "), "nothing"))
	for _, check := range slices.Sorted(maps.Keys(r.Skipped)) {
		fmt.Fprintf(&text, "not checked, %s: %s\n", check, r.Skipped[check])
	}
	if !r.CredentialExpires.IsZero() {
		fmt.Fprintf(&text, "The credential is valid until %s.\n", r.CredentialExpires.Format(time.DateOnly))
	}
	if r.WorstCaseSeconds > 0 {
		fmt.Fprintf(&text, "At worst, the node's units hold up a shutdown for %s.\n", time.Duration(r.WorstCaseSeconds)*time.Second)
	}
	if faults > 0 {
		return text.String() + fmt.Sprintf("Faults found: %d", faults)
	}
	return text.String() + "No fault found"
}
