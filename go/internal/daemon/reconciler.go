package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/daemon/agent"
	"slipway/internal/fleet/member"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

var idlePace = kube.Pace{Relist: 30 * time.Minute, MaxBackoff: 10 * time.Second}

// reconciler looks after the Node between departures. It watches, and asks only when something changed.
type reconciler struct {
	*daemon
	log logonce.Logger
	// clear has the clean-up run beside the watch, since it waits for containers' grace periods.
	clear chan struct{}
	// missed is the deleted Node whose absence has been reported.
	missed types.UID
	// recoveredFor is the Node for which lost announcements have been looked for.
	recoveredFor types.UID
	// cluster is the one that last answered, which a new CA changes under the same Node.
	cluster string
	// sawNode is whether the Node has existed since the daemon started.
	sawNode bool
	// knownFromEarlierBoot is whether it has shown what a daemon published before this boot.
	knownFromEarlierBoot bool
	// registrationDue fires when a kubelet that has just started should have registered.
	registrationDue <-chan time.Time
	// announcedDue fires when another machine's request is surely over.
	announcedDue <-chan time.Time
}

func (d *daemon) reconcile(ctx context.Context) {
	r := &reconciler{daemon: d, clear: make(chan struct{}, 1)}
	if !r.awaitKubeconfig(ctx) {
		return
	}
	d.workers.Go(func() { r.clearReplaced(ctx) })

	nodes := make(chan *corev1.Node, 1)
	d.workers.Go(func() { agent.Run(ctx, d.Agent, d.Machine, nodes) })
	updates := d.share(ctx, d.Machine.Cluster.FollowNode(ctx, idlePace), nodes)
	backoff := func() func() time.Duration { return retry.Backoff(time.Second, idlePace.MaxBackoff) }
	var node *corev1.Node
	var again <-chan time.Time
	for known, pauses := false, backoff(); ; {
		select {
		case <-ctx.Done():
			return
		case update := <-updates:
			if update.Err != nil {
				r.log.Warn("Waiting for the API server: " + update.Err.Error())
				continue
			}
			node, known = kube.Current(update), true
			if node != nil {
				status := member.StatusOf(node)
				r.sawNode, r.knownFromEarlierBoot = true, r.knownFromEarlierBoot || (status != nil && status.BootID != r.store.BootID)
			}
		case <-d.wake:
		case <-again:
		case <-r.registrationDue:
		case <-r.announcedDue:
		}
		if !known {
			continue
		}
		switch err := r.reconcileOnce(ctx, node); {
		case err == nil:
			again, pauses = nil, backoff()
			r.log.Reset()
		case ctx.Err() != nil:
		case errors.Is(err, lifecycle.ErrTogether): // That keeps its own time.
			again = time.After(0)
			r.log.Info("Waiting, since " + err.Error())
		case apierrors.IsConflict(err) || errors.As(err, new(*lifecycle.CheckError)): // That has been reported.
			again = time.After(pauses())
		default:
			again = time.After(pauses())
			r.log.Warn(err.Error())
		}
	}
}

// share gives the agent the latest Node at once, while the reconciler may be busy with a check.
func (d *daemon) share(ctx context.Context, from <-chan kube.Update[*corev1.Node], latest chan *corev1.Node) <-chan kube.Update[*corev1.Node] {
	updates := make(chan kube.Update[*corev1.Node], 256)
	d.workers.Go(func() {
		for ctx.Err() == nil {
			var update kube.Update[*corev1.Node]
			select {
			case <-ctx.Done():
				return
			case update = <-from:
			}
			if update.Err == nil {
				select {
				case <-latest:
				default:
				}
				latest <- kube.Current(update)
			}
			select {
			case <-ctx.Done():
			case updates <- update:
			}
		}
	})
	return updates
}

func (r *reconciler) reconcileOnce(ctx context.Context, node *corev1.Node) error {
	recordErr := r.record(ctx, node)
	var markErr error
	if node != nil {
		markErr = errors.Join(r.Machine.Observe(ctx, node), r.Machine.TakeAnnouncements(ctx, node), r.recoverAnnouncements(ctx, node))
	}
	next, lockErr := r.Machine.EndAnnounced(ctx)
	if next > 0 {
		r.announcedDue = time.After(next)
	}
	err := r.Machine.Settle(ctx)
	if errors.Is(err, lifecycle.ErrWaiting) { // The watch will tell.
		slog.Debug(err.Error())
		err = nil
	}
	if node == nil && recordErr == nil {
		r.reportAbsence(ctx)
	}
	return errors.Join(recordErr, markErr, lockErr, err)
}

// recoverAnnouncements reads the fleet lock once for each Node, since the one before may have gone unseen.
func (r *reconciler) recoverAnnouncements(ctx context.Context, node *corev1.Node) error {
	if node.UID == r.recoveredFor {
		return nil
	}
	err := r.Machine.RecoverAnnouncements(ctx)
	if err == nil {
		r.recoveredFor = node.UID
	}
	return err
}

// reportAbsence says what to do about a Node that someone else has deleted.
func (r *reconciler) reportAbsence(ctx context.Context) {
	view, _ := r.store.View() // The daemon's loop deals with one that cannot be read.
	if view.Record == nil || view.Record.UID == r.missed || view.Plan.Departing || r.store.HasLeft() {
		return
	}
	last := view.Departure
	if ours := last != nil && last.DeleteSent && last.NodeUID == view.Record.UID; ours && r.restartsKubelet(last, view) {
		return
	}
	if !r.awaitsRegistration(ctx) {
		r.missed = view.Record.UID
		slog.Warn(fmt.Sprintf("Node %s does not exist, and kubelet registers only when it starts: restart kubelet to rejoin", r.store.Node))
	}
}

// restartsKubelet reports whether kubelet starts anew after a departure that deleted the Node: by a boot, or by its undo.
func (r *reconciler) restartsKubelet(last *state.Departure, view state.View) bool {
	return last.BootID != view.BootID || r.Machine.KubeletUnit != ""
}
