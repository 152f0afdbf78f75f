package state

import (
	"context"
	"sync"
)

// watchers are those in this process who wait for a change.
type watchers struct{ channels sync.Map }

func (w *watchers) add(ctx context.Context) chan struct{} {
	changes := make(chan struct{}, 1)
	w.channels.Store(changes, nil)
	context.AfterFunc(ctx, func() { w.channels.Delete(changes) })
	return changes
}

func (w *watchers) notify() {
	for changes := range w.channels.Range {
		signal(changes.(chan struct{}))
	}
}

func signal(changes chan<- struct{}) {
	select {
	case changes <- struct{}{}:
	default:
	}
}
