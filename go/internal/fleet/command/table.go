package command

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"

	"slipway/internal/cli/colour"
	"slipway/internal/fleet/desk"
	"slipway/internal/fleet/member"
	"slipway/internal/host/printable"
)

const (
	gap = "  "
	// leastDetail is the narrowest column that is worth giving the details. With less, each gets lines of its own.
	leastDetail = 30
)

// table lays a status out. A width or a height of 0 is no limit.
type table struct {
	width, height int
	paint         colour.Paint
}

func widthOf(writer io.Writer) (width int) {
	if file, isFile := writer.(*os.File); isFile {
		width, _, _ = term.GetSize(int(file.Fd())) // What is no terminal has no width.
	}
	return width
}

// The ranks in which nodes get the room of a short terminal.
const (
	eventful = iota
	pending
	quiet
)

func rankOf(node desk.NodeStatus) int {
	switch {
	case node.Slot != "":
	case node.Ignored || node.State == desk.Current || node.State == desk.Unknown:
		return quiet
	case node.State == desk.Outdated:
		return pending
	}
	return eventful
}

func colourOf(state string) colour.Colour {
	switch state {
	case desk.Current:
		return colour.Green
	case desk.RolledBack, desk.Silent, desk.NotReady, string(member.Blocked), string(member.Unhealthy):
		return colour.Red
	}
	return colour.Yellow
}

// cellsOf returns all columns but the detail.
func cellsOf(node desk.NodeStatus) []string {
	booted, next := generation(node.Booted.Generation, node.Booted.String()), generation(node.Next.Generation, node.Next.String())
	if node.Slipway == "" {
		booted, next = "?", "?"
	}
	slot := "-"
	if node.Slot != "" {
		slot = duration.ShortHumanDuration(max(time.Since(node.SlotSince), 0))
	} else if node.Queued {
		slot = "queued"
	}
	cells := []string{node.Name, node.State, booted, next, cmp.Or(node.Kubelet, "?"), slot}
	for i := range cells {
		cells[i] = printable.Line(cells[i])
	}
	return cells
}

func generation(number int, name string) string {
	if number == 0 {
		return name
	}
	return fmt.Sprint(number)
}

func detailOf(node desk.NodeStatus) string {
	var parts []string
	if node.Ignored {
		parts = append(parts, "ignored")
	}
	if node.Slot != "" && node.Slot != "reboot" {
		parts = append(parts, "its slot is for "+printable.Line(node.Slot))
	}
	if node.Detail != "" {
		parts = append(parts, node.Detail)
	}
	if node.NeedsReboot != "" && node.State != desk.Outdated && node.Slot == "" && !node.Queued {
		parts = append(parts, node.NeedsReboot)
	}
	return strings.Join(parts, "; ")
}

func (t table) render(status desk.Status) string {
	header := []string{"NODE", "STATE", "BOOTED", "NEXT", "KUBELET", "SLOT"}
	widths, rows := make([]int, len(header)), map[string][]string{"": header}
	for _, node := range status.Nodes {
		rows[node.Name] = cellsOf(node)
	}
	for _, cells := range rows {
		for i, cell := range cells {
			widths[i] = max(widths[i], ansi.StringWidth(cell))
		}
	}
	used := len(gap) * len(widths)
	for _, width := range widths {
		used += width
	}
	if over := used - len(gap) - t.width; t.width > 0 && over > 0 {
		shorter := max(widths[0]-over, len(header[0]))
		used, widths[0] = used-widths[0]+shorter, shorter
	}

	linesOf := func(cells []string, detail string, state colour.Colour) []string {
		var line string
		for i, cell := range cells {
			cell = ansi.Truncate(cell, widths[i], "…")
			padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)) + gap
			if i == 1 && state != "" {
				cell = t.paint(state, cell)
			}
			line += cell + padding
		}
		return t.withDetail(line, used, detail)
	}
	headline := linesOf(header, "DETAIL", "")[0]
	footer := t.footer(status)
	blocks := make([][]string, len(status.Nodes))
	for i, node := range status.Nodes {
		blocks[i] = linesOf(rows[node.Name], detailOf(node), colourOf(node.State))
	}
	return strings.Join(slices.Concat([]string{headline}, t.fit(status.Nodes, blocks, t.height-len(footer)-2), footer), "\n")
}

// withDetail wraps a detail in what is left of the width, or else below the row.
func (t table) withDetail(row string, used int, detail string) []string {
	room := t.width - used
	if t.width == 0 || ansi.StringWidth(detail) <= room || detail == "" {
		return []string{t.cut(strings.TrimRight(row+detail, " "))}
	}
	var lines []string
	if room < leastDetail {
		const indent = 4
		lines, row, used, room = []string{t.cut(strings.TrimRight(row, " "))}, strings.Repeat(" ", indent), indent, max(t.width-indent, 1)
	}
	for line := range strings.SplitSeq(ansi.Wrap(detail, room, ""), "\n") {
		lines, row = append(lines, row+line), strings.Repeat(" ", used)
	}
	return lines
}

func (t table) cut(line string) string {
	if t.width == 0 {
		return line
	}
	return ansi.Truncate(line, t.width, "")
}

// fit leaves out nodes until the rest have room: first those of which there is nothing to tell.
func (t table) fit(nodes []desk.NodeStatus, blocks [][]string, room int) (lines []string) {
	if t.height == 0 {
		return slices.Concat(blocks...)
	}
	shown := make([]bool, len(nodes))
	left := len(nodes)
	for rank := eventful; rank <= quiet; rank++ {
		for i, node := range nodes {
			if rankOf(node) == rank && len(blocks[i]) <= room {
				shown[i], room, left = true, room-len(blocks[i]), left-1
			}
		}
	}
	for i := range nodes {
		if shown[i] {
			lines = append(lines, blocks[i]...)
		}
	}
	if left > 0 {
		lines = append(lines, fmt.Sprintf("… and %d more", left))
	}
	return lines
}

func (t table) footer(status desk.Status) (lines []string) {
	counts := map[string]int{}
	for _, node := range status.Nodes {
		counts[node.State]++
	}
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
	}
	text := "\n" + cmp.Or(strings.Join(parts, ", "), "No Node is selected")
	for _, note := range notesOf(status) {
		text += "\n" + note
	}
	return strings.Split(ansi.Wrap(text, t.width, ""), "\n")
}

func notesOf(status desk.Status) (notes []string) {
	if status.Stale != "" {
		notes = append(notes, "This may be out of date, since "+status.Stale)
	}
	if status.Paused != "" {
		notes = append(notes, "Reboots are paused: "+status.Paused)
	}
	if status.LockError != "" {
		notes = append(notes, "Nothing is known of slots: "+printable.Line(status.LockError))
	}
	return notes
}
