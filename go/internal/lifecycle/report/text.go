package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"slipway/internal/cli/colour"
	"slipway/internal/lifecycle/state"
)

const (
	barWidth = 40
	// A pod is slow if it took this many seconds. Only the slowest few get a bar.
	slowSeconds = 1
	mostSlow    = 10
)

// Text draws the timeline.
func (r Report) Text(paint colour.Paint) string {
	if r.Outcome == None {
		return "This node has not departed yet"
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Last departure: %s, begun %s\n%s\n\n", r.Trigger, r.Began.Local().Format(time.DateTime+" MST"), r.verdict(paint))

	slow := r.slowPods()
	width := len(state.Clearing)
	for _, pod := range slow {
		width = max(width, len(pod.Name)+2)
	}
	line := func(indent string, span Span, remark string) {
		if !span.Finished {
			remark = strings.TrimPrefix(remark+"; unfinished", "; ")
		}
		row := fmt.Sprintf("%-*s %s %6.1fs  %s", width, indent+span.Name, r.bar(span), span.End-span.Start, remark)
		text.WriteString(strings.TrimRight(row, " ") + "\n")
	}
	for _, phase := range r.Phases {
		line("", phase, phase.Error)
		if phase.Name == string(state.Evicting) {
			for _, pod := range slow {
				line("  ", pod.Span, pod.Blocker)
			}
			slow = nil
		}
	}
	return text.String() + "\n" + strings.Join(r.remarks(paint), "\n")
}

func (r Report) verdict(paint colour.Paint) string {
	took := fmt.Sprintf("%.1fs", r.Seconds)
	switch r.Outcome {
	case state.Clean:
		return paint(colour.Green, "Clean") + ", in " + took
	case state.Forced:
		return paint(colour.Yellow, "Forced") + ": complete in " + took + ", but only by deleting blocked pods"
	case state.Failed:
		return paint(colour.Red, "Failed") + " after " + took + ": " + r.Error
	case state.Cancelled:
		return paint(colour.Yellow, "Called off") + " after " + took
	case Returning:
		return paint(colour.Yellow, "Not back yet") + ": it was drained in " + took + ", and has yet to be Ready, uncordoned and healthy"
	case Unhealthy:
		return paint(colour.Red, "Not healthy") + ": it was drained in " + took + ", but has not come back healthy"
	case CutOff:
		return fmt.Sprintf("%s after %s, in the phase %s: the machine lost power or was reset", paint(colour.Red, "Cut off"), took, r.StoppedIn)
	case state.Interrupted:
		return fmt.Sprintf("%s after %s, in the phase %s: its process ended", paint(colour.Red, "Interrupted"), took, r.StoppedIn)
	}
	return "Under way for " + took
}

func (r Report) slowPods() []Pod {
	slow := slices.DeleteFunc(slices.Clone(r.Pods), func(pod Pod) bool {
		return pod.Stays != "" || (pod.Finished && pod.End-pod.Start < slowSeconds)
	})
	slices.SortStableFunc(slow, func(a, b Pod) int { return cmp.Compare(b.End-b.Start, a.End-a.Start) })
	return slow[:min(len(slow), mostSlow)]
}

// bar draws a span, at least one character long, where it lies in the departure.
func (r Report) bar(span Span) string {
	column := func(seconds float64) int { return int(math.Round(barWidth * seconds / max(r.Seconds, 0.001))) }
	from := min(column(span.Start), barWidth-1)
	to := min(max(column(span.End), from+1), barWidth)
	return strings.Repeat("·", from) + strings.Repeat("█", to-from) + strings.Repeat("·", barWidth-to)
}

func (r Report) remarks(paint colour.Paint) []string {
	var remarks []string
	var gone, staying int
	for _, pod := range r.Pods {
		if pod.Stays != "" {
			staying++
		} else if pod.Finished {
			gone++
		}
		if pod.Forced {
			remarks = append(remarks, fmt.Sprintf("%s pod %s, with its grace period (%s)", paint(colour.Yellow, "Deleted"), pod.Name, pod.Blocker))
		}
	}
	for _, wait := range r.Waiting {
		remarks = append(remarks, "Still waiting for "+wait.String())
	}
	for _, problem := range r.Problems {
		remarks = append(remarks, "Its return is held up, because "+problem)
	}
	if r.Hurried {
		remarks = append(remarks, "An operator hurried it")
	}
	remarks = append(remarks, fmt.Sprintf("Pods: %d gone, %d staying, %d left behind", gone, staying, len(r.Pods)-gone-staying))
	if r.NodeDeleted {
		remarks = append(remarks, "The Node was deleted")
	} else if r.NodeKept != "" {
		remarks = append(remarks, "The Node was kept: "+r.NodeKept)
	}
	return remarks
}
