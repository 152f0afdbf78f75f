package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/identity"
)

// cordonPatience is the most that a machine which is going anyway waits for its cordon before it evicts.
const cordonPatience = 10 * time.Second

func (r *run) evicts() bool { return r.request.Evict }

func (r *run) cordon(ctx context.Context) error {
	limit := r.left()
	if r.request.Forced {
		limit = min(cordonPatience, limit/4)
	}
	err := r.retry(ctx, limit, "cordoning the Node", r.tryCordon)
	if r.uncordoned = err != nil; r.uncordoned && r.request.Forced && ctx.Err() == nil {
		slog.Warn("Evicting without the cordon for now, since the machine is going anyway: " + err.Error())
		return nil
	}
	return err
}

// observe returns the Node, or nil, and whether it is the one that the departure began with.
func (r *run) observe(ctx context.Context) (node *corev1.Node, same bool, err error) {
	found, err := r.Cluster.Lookup(ctx, r.name())
	if err != nil || found.Node == nil {
		return nil, false, err
	}
	uid, err := r.Store.PinNode(r.id, found.Node.UID)
	r.note(err)
	if r.request.Delete && found.Cluster != "" { // Only a recorded Node can be proven deleted.
		r.note(r.Store.UpdateRecord(func(record *state.Node) *state.Node { return identity.Record(record, found) }))
	}
	return found.Node, uid == found.Node.UID, nil
}

func (r *run) tryCordon(ctx context.Context) error {
	node, _, err := r.observe(ctx)
	if node == nil { // Pods can outlast their Node, and are still evicted.
		return err
	}
	r.seeVolumes(drain.Listed(node))
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; !excluded && r.DrainDelay > 0 {
		r.note(r.Store.Exclude())
	}
	if !r.stands() {
		return retry.Permanent(ErrCalledOff)
	}
	// The node's own daemon would not know that a cordon is still needed once we had lifted ours.
	if mark, ours := cordon.Ours(node); ours && r.elsewhere() && !r.request.Held && (mark.Seconds == 0 || mark.BootID != r.bootOf(node)) {
		return nil
	}
	if _, err := cordon.Set(ctx, r.Cluster, node, r.mark(node)); err != nil {
		return err
	}
	if cordon.Foreign(node) {
		slog.Info(fmt.Sprintf("Node %s has someone else's cordon, which stays", r.name()))
	} else if !node.Spec.Unschedulable {
		r.Notifier.Notify(notify.Event{Reason: "Cordoned", Message: "Cordoned Node " + r.name()})
	}
	return nil
}

func (r *run) mark(node *corev1.Node) cordon.Mark {
	mark := cordon.Mark{Reason: r.request.Trigger, BootID: r.bootOf(node)}
	if !r.request.Held {
		mark.Request = r.id
	}
	if r.sequence.endsInBoot {
		mark.Seconds = r.lease(r.left())
	}
	return mark
}

// bootOf returns the boot that the Node's machine is in.
func (m *Machine) bootOf(node *corev1.Node) string {
	if m.elsewhere() {
		return cmp.Or(node.Status.NodeInfo.BootID, m.Store.BootID)
	}
	return m.Store.BootID
}

// ErrUncordoned ends a departure by choice.
var ErrUncordoned = errors.New("someone uncordoned the Node, which calls the drain off: run it again if that was a mistake")

// yield answers an administrator's uncordon, which is meant for every request by choice.
func (r *run) yield() error {
	_, err := r.Store.Withdraw("someone uncordoned the Node", func(other *state.Request) bool {
		return other.ID != r.id && !other.Forced && other.Exclusive
	})
	r.note(err)
	return ErrUncordoned
}

// dueCordon returns the requests whose cordon is due, the Node, and whether it has a cordon to lift for them.
func (s *settlement) dueCordon(ctx context.Context) (node *corev1.Node, lift bool, debtors []*state.Request, err error) {
	if debtors = s.due(state.OwesCordon); len(debtors) == 0 {
		return nil, false, nil, nil
	}
	if node, err = s.lookup(ctx); node == nil {
		return nil, false, debtors, err
	}
	mark, marked := cordon.Marked(node)
	switch {
	case !marked:
	case cordon.Stale(node):
		lift = true
	case mark.Held():
	case s.elsewhere():
		lift = slices.Contains(idsOf(debtors), mark.Request)
	case s.isAnothers(mark):
	default:
		lift = !s.KeepCordon || (mark.Reason == state.Reboot && mark.BootID == s.Store.BootID)
	}
	return node, lift, debtors, nil
}

func (s *settlement) uncordon(ctx context.Context) error {
	return kube.OnConflict(ctx, func() error {
		node, lift, debtors, err := s.dueCordon(ctx)
		// A request that has come since the Node was read needs the cordon. A later one changes the Node.
		if err != nil || len(s.due(state.OwesCordon)) == 0 {
			return err
		}
		if lift {
			if _, err := s.lift(ctx, node); err != nil {
				return fmt.Errorf("cannot lift our cordon yet: %w", err)
			}
		}
		s.note(s.Store.Pay(idsOf(debtors), state.OwesCordon))
		return nil
	})
}

// lift lifts our cordon, and returns the Node as it then is.
func (s *settlement) lift(ctx context.Context, node *corev1.Node) (*corev1.Node, error) {
	s.node, s.looked = nil, false
	lifted, err := cordon.Lift(ctx, s.Cluster, node)
	if err != nil {
		return nil, err
	}
	if s.node, s.looked = lifted, true; node.Spec.Unschedulable && !lifted.Spec.Unschedulable {
		s.Notifier.Notify(notify.Event{Reason: "Uncordoned", Message: "Uncordoned Node " + node.Name, Quiet: s.by == operator})
	}
	return lifted, nil
}
