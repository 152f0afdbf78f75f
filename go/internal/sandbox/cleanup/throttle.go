package cleanup

import (
	"context"
	"runtime"
	"sync"
	"time"
)

const (
	// The runtime starts processes for each sandbox, and more of them at once only get in each other's way.
	teardownsPerCPU = 4
	// After turnLimit the next one may begin, so that a slow CNI plugin holds up no other sandbox for long.
	turnLimit = 500 * time.Millisecond
)

// throttle lets as many go at once as its capacity.
type throttle chan struct{}

func newThrottle() throttle { return make(throttle, teardownsPerCPU*runtime.NumCPU()) }

// enter waits for a turn, or for the context to end.
func (t throttle) enter(ctx context.Context) (leave func()) {
	select {
	case t <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	leave = sync.OnceFunc(func() { <-t })
	time.AfterFunc(turnLimit, leave)
	return leave
}
