package daemon

import "log/slog"

// warner warns, but not of the same thing twice running.
type warner struct{ last string }

func (w *warner) warn(message string) {
	if message != w.last {
		w.last = message
		slog.Warn(message)
	}
}

func (w *warner) forget() { w.last = "" }
