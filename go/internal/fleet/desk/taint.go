package desk

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/member"
)

// awaitingReboot has the scheduler prefer other nodes, so that an evicted pod moves once. It is the desk's to set and to
// remove, since the API server lets no node change its own taints.
var awaitingReboot = corev1.Taint{Key: "slipway/awaiting-reboot", Effect: corev1.TaintEffectPreferNoSchedule}

func isTainted(m member.Member) bool { return slices.Contains(m.Taints, awaitingReboot) }

// setTaint gives some Nodes a taint, or takes it from them.
func setTaint(ctx context.Context, cluster Cluster, names []string, taint corev1.Taint, wanted bool) error {
	return edit(ctx, cluster, names, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.Key == taint.Key })
		if wanted {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	})
}
