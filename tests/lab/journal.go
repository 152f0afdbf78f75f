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

// Journal is a node's messages in the order in which they were sent.
type Journal []Entry

// Journal reads what systemd, Slipway and the lab's pods said in a boot: 0 is this one, -1 the last.
func (n *Node) Journal(t testing.TB, boot int) Journal {
	t.Helper()
	out := n.Run(t, fmt.Sprintf("journalctl --boot=%d -t systemd -t systemd-logind -t slipway -t pod -t lab "+
		"--output=json --output-fields=MESSAGE,SYSLOG_IDENTIFIER,_SOURCE_REALTIME_TIMESTAMP", boot))
	n.keepForFailure(t, boot)
	var journal Journal
	for line := range strings.Lines(out) {
		var fields struct {
			Message  any    `json:"MESSAGE"`
			Sender   string `json:"SYSLOG_IDENTIFIER"`
			Sent     string `json:"_SOURCE_REALTIME_TIMESTAMP"`
			Received string `json:"__REALTIME_TIMESTAMP"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &fields))
		microseconds, err := strconv.ParseInt(cmp.Or(fields.Sent, fields.Received), 10, 64)
		require.NoError(t, err)
		journal = append(journal, Entry{time.UnixMicro(microseconds), fmt.Sprint(fields.Sender, ": ", fields.Message)})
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
	return j.Matching(`^(slipway|pod|lab|systemd-logind):|scuttle|slipway|kubelet|containerd\.service|[Nn]etwork|cycle`)
}

// String is a timeline, in seconds from the first entry.
func (j Journal) String() string {
	var text strings.Builder
	for _, entry := range j {
		fmt.Fprintf(&text, "%6.1fs  %s\n", entry.Time.Sub(j[0].Time).Seconds(), entry.Line)
	}
	return text.String()
}
