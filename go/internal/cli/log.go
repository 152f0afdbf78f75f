package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/urfave/cli/v2"
	"k8s.io/klog/v2"
)

// levels includes the names that poseidon/scuttle accepts.
var levels = map[string]slog.Level{
	"": slog.LevelInfo, "trace": slog.LevelDebug, "debug": slog.LevelDebug, "info": slog.LevelInfo,
	"warn": slog.LevelWarn, "warning": slog.LevelWarn,
	"error": slog.LevelError, "fatal": slog.LevelError, "panic": slog.LevelError,
}

// LogLevelFlag is --log-level.
func LogLevelFlag() cli.Flag {
	return &cli.StringFlag{Name: "log-level", Value: "info", Usage: "log from `LEVEL` up: debug, info, warn, error"}
}

// UnderSystemd reports whether standard error is the journal.
func UnderSystemd() bool {
	is, _ := journal.StderrIsJournalStream()
	return is
}

// ownUnit returns the service that we run in. Entries name it, since journald cannot find out once the
// program has ended, and 'journalctl -u' would then lack its last words.
var ownUnit = sync.OnceValue(func() string {
	groups, _ := os.ReadFile("/proc/self/cgroup")
	return string(regexp.MustCompile(`(?m)[^/\n]+\.service$`).Find(groups))
})

// CheckLogLevel refuses a name that is no level.
func CheckLogLevel(name string) error {
	if _, known := levels[strings.ToLower(name)]; !known {
		return fmt.Errorf("unknown log level %q: use debug, info, warn or error", name)
	}
	return nil
}

func setUpLogging(c *cli.Context) error {
	if err := CheckLogLevel(c.String("log-level")); err != nil {
		return Usagef("%w", err)
	}
	level := levels[strings.ToLower(c.String("log-level"))]
	slog.SetDefault(slog.New(&handler{level: level, out: c.App.ErrWriter, toJournal: UnderSystemd(), program: c.App.Name}))
	if level > slog.LevelDebug {
		// client-go also returns every error that it logs, and we report those in our own words.
		klog.SetSlogLogger(slog.New(slog.DiscardHandler))
	}
	return nil
}

// LogTo sends the log to a writer until it is restored.
func LogTo(c *cli.Context, writer io.Writer) (restore func()) {
	before := c.App.ErrWriter
	set := func(writer io.Writer) {
		c.App.ErrWriter = writer
		_ = setUpLogging(c) // The level was checked when the command began.
	}
	set(writer)
	return func() { set(before) }
}

// handler logs a record's message, which must be a whole sentence by itself. Under systemd the
// attributes become journal fields: "pod" is SLIPWAY_POD.
type handler struct {
	level     slog.Level
	out       io.Writer
	toJournal bool
	program   string
	attrs     []slog.Attr
}

func (h *handler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h *handler) WithGroup(string) slog.Handler { return h }

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	with.attrs = slices.Concat(h.attrs, attrs)
	return &with
}

func (h *handler) Handle(_ context.Context, record slog.Record) error {
	priority, prefix := journal.PriDebug, "debug: "
	switch {
	case record.Level >= slog.LevelError:
		priority, prefix = journal.PriErr, "error: "
	case record.Level >= slog.LevelWarn:
		priority, prefix = journal.PriWarning, "warning: "
	case record.Level >= slog.LevelInfo:
		priority, prefix = journal.PriInfo, ""
	}
	message := strings.ReplaceAll(record.Message, "\n", "; ")
	if h.toJournal {
		fields := map[string]string{"SYSLOG_IDENTIFIER": h.program}
		if unit := ownUnit(); unit != "" {
			fields["OBJECT_SYSTEMD_UNIT"] = unit
		}
		record.AddAttrs(h.attrs...)
		for attr := range record.Attrs {
			fields["SLIPWAY_"+strings.ToUpper(attr.Key)] = attr.Value.String()
		}
		if journal.Send(message, priority, fields) == nil {
			return nil
		}
	}
	_, err := fmt.Fprintln(h.out, prefix+message)
	return err
}
