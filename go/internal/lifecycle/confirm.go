package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/host/retry"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// needsConfirming reports whether other steps may have taken time since the node was found empty.
func (r *run) needsConfirming() bool {
	return r.evicts() && (r.hookTime(AfterDrain) > 0 || slices.Contains(r.incurred, state.OwesAnnouncement))
}

func (r *run) confirmEmpty(ctx context.Context) error {
	limit := r.left()
	if !r.request.Forced { // The hooks have times of their own.
		limit = max(limit, r.APIPatience)
	}
	return r.retry(ctx, limit, "checking that the node is still empty", func(ctx context.Context) error {
		node, _, err := r.observe(ctx)
		if node == nil {
			return err
		}
		return r.requireEmpty(ctx, node)
	})
}

// lookAgain follows a wait after the drain. Unless the Node was uncordoned meanwhile, the steps start over, since
// each wait can outdate what another has found.
func (r *run) lookAgain(ctx context.Context) error {
	return cmp.Or(r.confirmEmpty(ctx), errReplanned)
}

func (r *run) requireEmpty(ctx context.Context, node *corev1.Node) error {
	switch uncordoned := r.request.Evict && !node.Spec.Unschedulable; {
	case uncordoned && r.request.Forced:
		return retry.Permanent(errReplanned)
	case uncordoned:
		return retry.Permanent(r.yield())
	}
	occupants, err := drain.Occupants(ctx, r.Cluster, node, r.rules(), r.seeVolumes, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(r.progress.Pods, func(known state.Pod) bool { return known.UID == pod.UID && known.Stays != "" })
	})
	switch {
	case err != nil || len(occupants) == 0:
		return err
	case r.request.Evict: // A pod slipped in, so the steps start over.
		return retry.Permanent(errReplanned)
	}
	return retry.Permanent(fmt.Errorf("the Node is not deleted, because it still has %s: turn draining on, or empty it first", drain.Summarise(occupants, 3)))
}

// answerUncordon is the daemon's answer to an uncordon that no drain is there to see. It calls off the requests by
// choice, and has a notice start over.
func (m *Machine) answerUncordon(ctx context.Context, view state.View) error {
	drained := view.Find(func(r *state.Request) bool { return !r.Over && r.Evicting != 0 && r.Outcome != "" && !r.Held })
	if len(drained) == 0 || view.Plan.ShuttingDown {
		return nil
	}
	found, err := m.Cluster.Lookup(ctx, m.name()) // The watch may show the Node as it was before their cordon.
	if found.Node == nil || found.Node.Spec.Unschedulable {
		return err
	}
	for _, request := range drained {
		if request.Forced && request.Outcome != state.Failed && view.Now < request.Deadline {
			m.note(m.Store.Reschedule(request.ID, request.Deadline))
		}
	}
	m.note(m.Withdraw("someone uncordoned the Node", func(r *state.Request) bool { return !r.Forced && slices.Contains(idsOf(drained), r.ID) }))
	return nil
}
