// Package pause sleeps no longer than a context lasts.
package pause

import (
	"context"
	"time"
)

// For waits, and reports false if the context ended first.
func For(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
