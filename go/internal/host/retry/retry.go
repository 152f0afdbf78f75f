// Package retry repeats an attempt, with apimachinery's back-off, for as long as a context lasts.
package retry

import (
	"context"
	"errors"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Backoff returns pauses that double from the first to the longest. Each is up to a fifth longer, so that
// many nodes spread out.
func Backoff(first, longest time.Duration) wait.DelayFunc {
	return wait.Backoff{Duration: first, Factor: 2, Jitter: 0.2, Steps: math.MaxInt, Cap: longest}.DelayFunc()
}

type permanent struct{ error }

func (p permanent) Unwrap() error { return p.error }

// Permanent marks an error that another attempt cannot mend. It keeps nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return permanent{err}
}

// IsPermanent reports whether an error was marked by Permanent.
func IsPermanent(err error) bool { return errors.As(err, new(permanent)) }

// Do repeats an attempt until it works, its error is permanent, or the context ends. It then returns the
// last error that was not caused by that end, which says more than a timeout would.
func Do(ctx context.Context, pauses wait.DelayFunc, attempt func(context.Context) error) error {
	var last error
	_ = pauses.Until(ctx, true, true, func(ctx context.Context) (bool, error) { // Its error is only the context's.
		err := attempt(ctx)
		over := err == nil || IsPermanent(err)
		if over || last == nil || ctx.Err() == nil {
			last = err
		}
		return over, nil
	})
	return last
}

// Sleep waits, and reports false if the context ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
