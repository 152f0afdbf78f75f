package command

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"

	"slipway/internal/cli/colour"
	"slipway/internal/fleet/desk"
)

func manyNodes() desk.Status {
	status := desk.Status{Paused: strings.Repeat("a long reason ", 20)}
	for i := range 60 {
		status.Nodes = append(status.Nodes, desk.NodeStatus{Name: fmt.Sprint("worker-", i), State: desk.Current, Slipway: "1", Kubelet: "v1.34.3"})
	}
	status.Nodes[50] = desk.NodeStatus{
		Name: "ip-10-0-0-1.eu-central-1.compute.internal", State: "draining", Kubelet: "v1\x1b]0;x\a", Slot: "reboot", SlotSince: time.Now(),
		Detail: strings.Repeat("pod default/データベース (blocked) ", 5) + "the-end",
	}
	return status
}

func TestTheTableFitsAnyTerminalAndKeepsWhatMatters(t *testing.T) {
	for width := 50; width <= 200; width += 7 {
		text := table{width: width, height: 24, paint: colour.For(nil)}.render(manyNodes())
		lines := strings.Split(text, "\n")
		assert.LessOrEqual(t, len(lines), 24)
		for _, line := range lines {
			assert.LessOrEqual(t, ansi.StringWidth(line), width, line)
		}
		assert.Regexp(t, `(?s)draining.*end\n.*… and \d+ more\n\n59 current, 1 draining\nReboots are paused`, text)
		assert.NotContains(t, text, "\x1b")
	}
}

func TestWithoutATerminalEachNodeIsOneLine(t *testing.T) {
	assert.Len(t, strings.Split(table{paint: colour.For(nil)}.render(manyNodes()), "\n"), 1+60+3)
}
