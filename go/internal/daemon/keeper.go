package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/host/pause"
	"slipway/internal/host/systemd"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cleanup"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

var idlePace = kube.Pace{Relist: 30 * time.Minute, MaxBackoff: 10 * time.Second}

// keeper looks after the Node between departures. It watches, and asks only when something changed.
type keeper struct {
	*daemon
	warner
	client *kube.Client
	// clear has the clean-up run beside the watch, since it waits for containers' grace periods.
	clear chan struct{}
	// rejoined is the deleted Node whose absence has been dealt with.
	rejoined types.UID
	// cluster is the one that last answered, which a new CA changes under the same Node.
	cluster string
	// sawNode is whether the Node has existed since the daemon started.
	sawNode bool
	// registrationDue fires when a kubelet that has just started should have registered.
	registrationDue <-chan time.Time
}

func (d *daemon) keep(ctx context.Context) {
	k := &keeper{daemon: d, clear: make(chan struct{}, 1)}
	if !k.connect(ctx) {
		return
	}
	d.workers.Go(func() { k.clearReplaced(ctx) })

	updates := k.client.FollowNode(ctx, idlePace)
	var node *corev1.Node
	var retry <-chan time.Time
	for known, delay := false, time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case update := <-updates:
			if update.Err != nil {
				k.warn("Waiting for the API server: " + update.Err.Error())
				continue
			}
			node, known = kube.Current(update), true
			k.sawNode = k.sawNode || node != nil
		case <-d.wake:
		case <-retry:
		case <-k.registrationDue:
		}
		if retry = nil; !known {
			continue
		}
		if err := k.reconcile(ctx, node); err == nil {
			delay = time.Second
			k.forget()
			debug.FreeOSMemory() // The next change is minutes away, and the heap would keep 3 MB of garbage.
		} else if ctx.Err() == nil {
			if !apierrors.IsConflict(err) {
				k.warn(err.Error())
			}
			retry, delay = time.After(delay), min(2*delay, time.Minute)
		}
	}
}

func (k *keeper) reconcile(ctx context.Context, node *corev1.Node) error {
	stored, recordErr := k.record(ctx, node)
	var err error
	switch {
	case node != nil:
		err = k.tendCordon(ctx, node)
	case recordErr == nil && !k.leaving.Load():
		err = k.rejoin(ctx, stored)
	}
	if recordErr != nil {
		return recordErr
	}
	return err
}

// record keeps the record of the Node and its sandboxes current.
func (k *keeper) record(ctx context.Context, node *corev1.Node) (state.State, error) {
	stored := k.load()
	record := stored.Node
	if record != nil && len(record.Former) > 0 {
		k.requestClear()
	}
	listCtx, cancel := context.WithTimeout(ctx, 3*time.Second)
	sandboxes, listErr := cri.ListIDs(listCtx, k.Cleanup.Socket)
	cancel()
	if node == nil && record == nil {
		return stored, nil
	}
	if node != nil && record != nil && record.UID == node.UID && record.Cluster == k.cluster && !record.Sealed &&
		(listErr != nil || slices.Equal(sandboxes, record.Sandboxes)) {
		return stored, nil
	}

	seen, err := k.client.Look(ctx)
	if err != nil {
		return stored, err
	}
	k.cluster = seen.Cluster
	stored, err = k.Machine.Store.Update(func(s *state.State) {
		if listErr == nil {
			identity.Attribute(s.Node, k.client.Name, seen, sandboxes)
		}
		if seen.Node != nil {
			identity.Record(s, seen)
		}
	})
	if now := stored.Node; now != nil && (record == nil || record.UID != now.UID) {
		slog.Info(fmt.Sprintf("Recorded Node %s, with UID %s", now.Name, now.UID))
		if len(now.Former) > 0 {
			k.requestClear()
		}
	}
	return stored, err
}

func (k *keeper) requestClear() {
	select {
	case k.clear <- struct{}{}:
	default:
	}
}

// clearReplaced removes the sandboxes of former Nodes, and keeps trying.
func (k *keeper) clearReplaced(ctx context.Context) {
	options := k.Cleanup
	options.OnlyReplaced = true
	for delay := 2 * time.Second; ; {
		select {
		case <-ctx.Done():
			return
		case <-k.clear:
		}
		if record := k.load().Node; record == nil || len(record.Former) == 0 || options.Keep || k.leaving.Load() {
			continue
		}
		err := clean(ctx, options)
		if err == nil || ctx.Err() != nil {
			delay = 2 * time.Second
			continue
		}
		level := slog.LevelWarn
		if errors.Is(err, cleanup.ErrRuntimeAway) {
			level = slog.LevelInfo
		}
		slog.Log(ctx, level, fmt.Sprintf("The former Node's sandboxes are not cleared yet, next try in %s: %v", delay, err))
		pause.For(ctx, delay)
		delay = min(2*delay, time.Hour)
		k.requestClear()
	}
}

// tendCordon lifts the cordon of a departure that is over, and drops a mark that no longer holds.
func (k *keeper) tendCordon(ctx context.Context, node *corev1.Node) error {
	mark, marked := cordon.Marked(node)
	if !marked || k.leaving.Load() {
		return nil
	}
	over := k.Uncordon && !mark.Held() && (mark.BootID != k.Machine.BootID || mark.Reason.Regardless())
	if !cordon.Stale(node) && (!over || !kube.ReadyIn(node, k.Machine.BootID)) {
		return nil
	}
	lifted, err := cordon.Lift(ctx, k.client, node)
	if err != nil {
		return fmt.Errorf("cannot lift our cordon yet: %w", err)
	}
	if node.Spec.Unschedulable && !lifted.Spec.Unschedulable {
		k.Machine.Announcer.Tell(notify.News{Reason: "Uncordoned", Message: "Uncordoned Node " + node.Name})
	}
	return nil
}

// rejoin answers the Node's absence. kubelet registers only when it starts.
func (k *keeper) rejoin(ctx context.Context, stored state.State) error {
	if stored.Node == nil || stored.Node.UID == k.rejoined || k.Machine.Store.HasLeft() {
		return nil
	}
	last := stored.Departure
	if ours := last != nil && last.DeleteSent && last.NodeUID == stored.Node.UID; ours && last.BootID != k.Machine.BootID {
		return nil // kubelet has only just started.
	} else if ours && last.Stayed && !last.ForGood && k.KubeletUnit != "" {
		if err := systemd.Restart(ctx, k.KubeletUnit); err != nil {
			return fmt.Errorf("cannot restart %s, so that it registers again: %w", k.KubeletUnit, err)
		}
		slog.Info(fmt.Sprintf("Restarting %s, because the machine stays after its Node was deleted", k.KubeletUnit))
	} else if k.awaitsRegistration(ctx) {
		return nil
	} else {
		slog.Warn(fmt.Sprintf("Node %s does not exist, and kubelet registers only when it starts: restart kubelet to rejoin", k.client.Name))
	}
	k.rejoined = stored.Node.UID
	return nil
}
