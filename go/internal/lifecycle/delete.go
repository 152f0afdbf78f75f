package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

var controlPlaneLabels = []string{
	"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd",
}

// IsControlPlane reports whether a Node's labels make it part of the control plane or of etcd.
func IsControlPlane(node *corev1.Node) bool {
	return slices.ContainsFunc(controlPlaneLabels, func(label string) bool {
		_, has := node.Labels[label]
		return has
	})
}

// reasonToKeep says why a Node must not be deleted, if it must not.
func (a *attempt) reasonToKeep(node *corev1.Node) string {
	mark, ours := cordon.Ours(node)
	switch {
	case node.UID != a.nodeUID:
		return "it is a new Node, not the one that was drained"
	case a.plan.ForGood:
		return ""
	case a.ControlPlane || IsControlPlane(node):
		return "it belongs to the control plane"
	case cordon.Foreign(node):
		return "deleting it would lose someone else's cordon"
	case ours && mark.Held() && !a.plan.Ends:
		return "deleting it would lose the cordon of 'slipway drain'"
	}
	return ""
}

// setLeft comes before the deletion, so that no crash lets kubelet register a Node that has left for good.
func (a *attempt) setLeft(left bool) error {
	if !a.plan.ForGood {
		return nil
	}
	return a.Store.SetLeft(left)
}

// deleteNode deletes the Node as it was when it was found empty, so that any change meanwhile is a conflict.
func (a *attempt) deleteNode(ctx context.Context) error {
	seen, err := a.client.Look(ctx)
	if err != nil {
		return err
	}
	node := seen.Node
	if node == nil {
		a.save(func(d *state.Departure) { d.NodeDeleted, d.Waiting = d.DeleteSent, nil })
		return a.setLeft(true)
	}
	if reason := a.reasonToKeep(node); reason != "" {
		a.save(func(d *state.Departure) { d.Kept, d.Waiting = reason, nil })
		a.Announcer.Tell(notify.News{Reason: "NodeKept", Message: fmt.Sprintf("Node %s is kept: %s", a.Node, reason)})
		return nil
	}
	if a.plan.Evict && !node.Spec.Unschedulable {
		return errors.Join(errors.New("someone uncordoned it"), a.cordon(ctx))
	}

	occupants, err := drain.Occupants(ctx, a.client, node, a.Rules, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(a.progress.Pods, func(known state.Pod) bool { return known.UID == pod.UID && known.Stays != "" })
	})
	switch {
	case err != nil:
		return err
	case len(occupants) > 0 && a.plan.Evict:
		return final{errReplanned} // A pod slipped in, so the steps start over.
	case len(occupants) > 0:
		return final{fmt.Errorf("the Node is not deleted, because it still has %s: turn draining on, or empty it first", drain.Summarise(occupants, 3))}
	}

	// A call-off either comes first and stops the deletion, or finds DeleteSent and has kubelet register again.
	wanted := false
	a.save(func(d *state.Departure) { d.DeleteSent, wanted = true, true })
	if !wanted {
		return final{errReplanned}
	}
	if err := a.setLeft(true); err != nil {
		return err
	}
	if err := a.client.DeleteNode(ctx, node); apierrors.IsForbidden(err) {
		err = fmt.Errorf("kubelet's credential may not delete its Node: apply Slipway's manifests/delete-node.yaml, or turn deleting off: %w", err)
		return final{errors.Join(err, a.setLeft(false))}
	} else if err != nil {
		return err
	}
	message := "Deleted Node " + a.Node
	if len(node.Finalizers) > 0 {
		message += ", which remains until its finalizers have run: " + strings.Join(node.Finalizers, ", ")
	}
	a.save(func(d *state.Departure) { d.NodeDeleted, d.Waiting = true, nil })
	a.Announcer.Tell(notify.News{Reason: "NodeDeleted", Message: message})
	return nil
}
