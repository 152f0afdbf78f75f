package command

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	urfave "github.com/urfave/cli/v2"
	"golang.org/x/term"

	"slipway/internal/cli"
	"slipway/internal/cli/colour"
	"slipway/internal/fleet/desk"
)

// progress shows the fleet as it changes.
type progress interface {
	show(status desk.Status)
	close()
}

// startProgress uses the terminal if there is one. Keys then take the place of signals, so it replaces the command's
// context with one that Ctrl-C ends.
func startProgress(c *urfave.Context) progress {
	if c.String("output") == "json" { // Standard output is kept for the result.
		return &lines{out: c.App.ErrWriter, last: map[string]string{}}
	}
	if widthOf(c.App.Writer) == 0 || !term.IsTerminal(int(os.Stdin.Fd())) || os.Getenv("TERM") == "dumb" {
		return &lines{out: c.App.Writer, last: map[string]string{}}
	}
	ctx, cancel := context.WithCancel(c.Context)
	c.Context = ctx
	l := &live{out: c.App.Writer, errors: c.App.ErrWriter, table: table{paint: colour.For(c.App.Writer)}, interrupt: cancel, ended: make(chan struct{})}
	l.program = tea.NewProgram(l, tea.WithoutSignalHandler())
	go func() {
		defer close(l.ended)
		defer cancel()
		_, _ = l.program.Run() // A terminal that fails has ended the command, as a closed one does.
	}()
	l.restoreLog = cli.LogTo(c, l)
	return l
}

// lines prints one line for each change of a node.
type lines struct {
	out   io.Writer
	last  map[string]string
	notes []string
}

func (l *lines) show(status desk.Status) {
	now := time.Now().Format(time.TimeOnly)
	for _, node := range status.Nodes {
		line := strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", cellsOf(node)[0], node.State, node.Detail), ": ")
		if l.last[node.Name] != line {
			l.last[node.Name] = line
			_, _ = fmt.Fprintln(l.out, now, line)
		}
	}
	notes := notesOf(status)
	for _, note := range notes {
		if !slices.Contains(l.notes, note) {
			_, _ = fmt.Fprintln(l.out, now, note)
		}
	}
	l.notes = notes
}

func (*lines) close() {}

// shownLog is how many lines of the log are below the table.
const shownLog = 3

// live is a table on the terminal's alternate screen. At its end it prints the whole log and the last table. It is a
// tea.Model.
type live struct {
	out, errors io.Writer
	table       table
	program     *tea.Program
	interrupt   context.CancelFunc
	ended       chan struct{}
	restoreLog  func()

	mutex  sync.Mutex
	status *desk.Status
	log    []string
}

type redraw struct{}

func (l *live) change(do func()) {
	l.mutex.Lock()
	do()
	l.mutex.Unlock()
	l.program.Send(redraw{})
}

func (l *live) show(status desk.Status) { l.change(func() { l.status = &status }) }

// Write takes a line of the log.
func (l *live) Write(line []byte) (int, error) {
	l.change(func() { l.log = append(l.log, strings.TrimSuffix(string(line), "\n")) })
	return len(line), nil
}

func (l *live) close() {
	l.restoreLog()
	l.program.Quit()
	<-l.ended
	for _, line := range l.log {
		_, _ = fmt.Fprintln(l.errors, line)
	}
	if l.status != nil {
		_, _ = fmt.Fprintln(l.out, l.table.render(*l.status))
	}
}

func (*live) Init() tea.Cmd { return nil }

func (l *live) Update(message tea.Msg) (tea.Model, tea.Cmd) {
	switch message := message.(type) {
	case tea.WindowSizeMsg:
		l.table.width, l.table.height = message.Width, max(message.Height-shownLog, 1)
	case tea.KeyPressMsg:
		if message.String() == "ctrl+c" {
			l.interrupt()
		}
	}
	return l, nil
}

func (l *live) View() tea.View {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var text string
	if l.status != nil && l.table.width > 0 {
		text = l.table.render(*l.status)
		for _, line := range l.log[max(len(l.log)-shownLog, 0):] {
			text += "\n" + l.table.cut(line)
		}
	}
	view := tea.NewView(text)
	view.AltScreen = true
	return view
}
