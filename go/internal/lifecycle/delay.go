package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// delayLeft counts from when we took the Node out of load balancers. One that was out already has no delay.
func (r *run) delayLeft() time.Duration {
	view, _ := r.Store.View() // The supervisor reports one that cannot be read.
	excluded, delay := view.Lately().Excluded, r.DrainDelay
	if excluded == 0 || r.uncordoned || r.request.Hurry {
		return 0
	}
	if r.sequence.Lasting {
		delay = min(delay, (r.request.Deadline-max(r.request.Start, excluded))/drain.DelayShare)
	}
	return max(excluded+delay-view.Now, 0)
}

func (r *run) delays() bool { return r.evicts() && r.delayLeft() > 0 }

func (r *run) awaitBalancers(ctx context.Context) error {
	left := r.delayLeft()
	slog.Info(fmt.Sprintf("Giving load balancers %s to let go of Node %s", left.Round(100*time.Millisecond), r.name()))
	r.wait([]state.Wait{{Kind: "delay", Name: "drain-delay", Reason: "load balancers are letting go of the node"}})
	delay, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	nodes := r.Cluster.FollowNode(delay, drain.Pace)
	for {
		select {
		case <-delay.Done():
			return context.Cause(ctx)
		case update := <-nodes:
			if node := kube.Current(update); node != nil && !node.Spec.Unschedulable && !r.request.Forced {
				return r.yield()
			}
		}
	}
}
