package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Entry is one message of a node's journal.
type Entry struct {
	Time time.Time
	Line string // "identifier: message"
}

// record is the fields of a message. One that is binary or given twice comes as a list.
type record struct {
	Message    any    `json:"MESSAGE"`
	Sender     string `json:"SYSLOG_IDENTIFIER"`
	Sent       string `json:"_SOURCE_REALTIME_TIMESTAMP"`
	Received   string `json:"__REALTIME_TIMESTAMP"`
	Unit       any    `json:"UNIT"`
	UnitResult string `json:"UNIT_RESULT"`
	JobType    string `json:"JOB_TYPE"`
	JobResult  string `json:"JOB_RESULT"`
}

// jobVerbs are for a job's beginning and its success. A restart turns into a start job once it has stopped.
var jobVerbs = map[string]struct{ begun, done string }{
	"start":   {"Starting", "Started"},
	"stop":    {"Stopping", "Stopped"},
	"restart": {"Stopping", "Stopped"},
	"reload":  {"Reloading", "Reloaded"},
}

// line words systemd's reports on jobs from their fields, as in "systemd: Stopped kubelet.service". Its own
// text names a unit in the way that its build chose, in nixpkgs by the description alone.
func (r record) line() string {
	text := fmt.Sprint(r.Message)
	unit, aboutUnit := r.Unit.(string)
	verbs, aboutJob := jobVerbs[r.JobType]
	switch {
	case r.Sender != "systemd" || !aboutUnit:
	case r.UnitResult == "timeout":
		text = unit + ": timed out"
	case !aboutJob:
	case r.JobResult == "":
		text = verbs.begun + " " + unit
	case r.JobResult == "timeout":
		text = fmt.Sprintf("%s: the %s job timed out", unit, r.JobType)
	case r.JobResult != "done":
		text = fmt.Sprintf("%s: the %s job ended with the result %s", unit, r.JobType, r.JobResult)
	case strings.Contains(text, " skipped"): // No field tells an unmet condition from a start.
		text = "Skipped " + unit
	default:
		text = verbs.done + " " + unit
	}
	return r.Sender + ": " + text
}

// Journal is a node's messages in the order in which they were sent.
type Journal []Entry

// Journal reads what systemd, Slipway and the lab's pods said in a boot: 0 is this one, -1 the last.
func (n *Node) Journal(t testing.TB, boot int) Journal {
	t.Helper()
	out := n.Run(t, fmt.Sprintf("journalctl --boot=%d -t systemd -t systemd-logind -t slipway -t pod -t lab "+
		"--output=json --output-fields=MESSAGE,SYSLOG_IDENTIFIER,UNIT,UNIT_RESULT,JOB_TYPE,JOB_RESULT,_SOURCE_REALTIME_TIMESTAMP", boot))
	n.keepForFailure(t, boot)
	var journal Journal
	for line := range strings.Lines(out) {
		var fields record
		require.NoError(t, json.Unmarshal([]byte(line), &fields))
		microseconds, err := strconv.ParseInt(cmp.Or(fields.Sent, fields.Received), 10, 64)
		require.NoError(t, err)
		journal = append(journal, Entry{time.UnixMicro(microseconds), fields.line()})
	}
	slices.SortStableFunc(journal, func(a, b Entry) int { return a.Time.Compare(b.Time) })
	return journal
}

// keepForFailure fetches what kubelet and containerd said last in an ended boot, to show if the test fails.
func (n *Node) keepForFailure(t testing.TB, boot int) {
	if boot < 0 {
		log, _ := n.Try(fmt.Sprintf("journalctl --boot=%d -t kubelet -t containerd --lines=150 --no-hostname --output=short-monotonic", boot))
		t.Cleanup(func() {
			if t.Failed() {
				t.Logf("the last of kubelet and containerd in boot %d:\n%s", boot, log)
			}
		})
	}
}

// Matching returns the entries that match a regular expression.
func (j Journal) Matching(pattern string) Journal {
	expression := regexp.MustCompile(pattern)
	return slices.DeleteFunc(slices.Clone(j), func(entry Entry) bool { return !expression.MatchString(entry.Line) })
}

// From returns the journal from the first entry that matches, which must exist.
func (j Journal) From(t testing.TB, pattern string) Journal {
	t.Helper()
	expression := regexp.MustCompile(pattern)
	index := slices.IndexFunc(j, func(entry Entry) bool { return expression.MatchString(entry.Line) })
	require.GreaterOrEqual(t, index, 0, "nothing matches %q in:\n%s", pattern, j.story())
	return j[index:]
}

// Between returns the time from the first match of one pattern to that of another.
func (j Journal) Between(t testing.TB, earlier, later string) time.Duration {
	t.Helper()
	return j.From(t, later)[0].Time.Sub(j.From(t, earlier)[0].Time)
}

// RequireOrder requires that each pattern first matches after the one before it first matches.
func (j Journal) RequireOrder(t testing.TB, patterns ...string) {
	t.Helper()
	for i := 1; i < len(patterns); i++ {
		require.Less(t, len(j.From(t, patterns[i])), len(j.From(t, patterns[i-1])),
			"%q came before %q in:\n%s", patterns[i], patterns[i-1], j.story())
	}
}

// RequireNone requires that no entry matches.
func (j Journal) RequireNone(t testing.TB, pattern string) {
	t.Helper()
	require.Zero(t, len(j.Matching(pattern)), "something matches %q in:\n%s", pattern, j.story())
}

// story leaves out the units that have nothing to do with Kubernetes.
func (j Journal) story() Journal {
	return j.Matching(`^(slipway|pod|lab|systemd-logind):|scuttle|slipway|kubelet|containerd\.service|[Nn]etwork|netdev|dhcpcd|cycle|timed out`)
}

// String is a timeline, in seconds from the first entry.
func (j Journal) String() string {
	var text strings.Builder
	for _, entry := range j {
		fmt.Fprintf(&text, "%6.1fs  %s\n", entry.Time.Sub(j[0].Time).Seconds(), entry.Line)
	}
	return text.String()
}
