package daemon

import (
	"context"
	"log/slog"
	"time"

	"slipway/internal/daemon/notice"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

// approveNotices lets the provider go ahead with each event that the node is drained for. After a drain that has
// failed, the pods keep the rest of the notice.
func (d *daemon) approveNotices(view state.View) {
	if d.Approve == nil {
		return
	}
	for _, current := range d.notices {
		for _, request := range view.Find(drainedFor(current)) {
			if current.Approvable && !d.approving[request.ID] {
				d.approving[request.ID] = true
				d.workers.Go(func() { d.approve(current) })
			}
		}
	}
}

func drainedFor(current notice.Notice) func(*state.Request) bool {
	return func(r *state.Request) bool {
		return !r.Over && r.Kind == lifecycle.Notice && r.NoticeID == current.ID && r.Outcome == state.Clean
	}
}

// approve tries for as long as the notice stands.
func (d *daemon) approve(current notice.Notice) {
	var log logonce.Logger
	_ = retry.Do(d.work, retry.Backoff(time.Second, 10*time.Second), func(ctx context.Context) error { // Each failure is logged.
		if view, _ := d.store.View(); len(view.Find(drainedFor(current))) == 0 {
			return nil
		}
		err := d.Approve(ctx, current.ID)
		if err == nil {
			slog.Info("Approved the event, since the node is drained: " + current.What)
		} else if ctx.Err() == nil {
			log.Warn("Cannot approve the event, and will keep trying: " + err.Error())
		}
		return err
	})
}
