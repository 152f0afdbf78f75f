// Package logonce keeps a loop that retries from repeating itself in the log.
package logonce

import (
	"context"
	"log/slog"
)

// Logger drops a message that equals the one before it.
type Logger struct{ last string }

// Warn logs a warning.
func (l *Logger) Warn(message string) { l.log(slog.LevelWarn, message) }

// Info logs a message.
func (l *Logger) Info(message string) { l.log(slog.LevelInfo, message) }

// Reset lets the last message be logged again.
func (l *Logger) Reset() { l.last = "" }

func (l *Logger) log(level slog.Level, message string) {
	if message != l.last {
		l.last = message
		slog.Log(context.Background(), level, message)
	}
}
