package desk

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/member"
)

const awaitingRebootKey = "slipway/awaiting-reboot"

// awaitingReboot has the scheduler prefer other nodes, so that an evicted pod moves once. It is the desk's to set and to
// remove, since the API server lets no node change its own taints. Its value is the roll's ID.
func awaitingReboot(roll string) corev1.Taint {
	return corev1.Taint{Key: awaitingRebootKey, Value: roll, Effect: corev1.TaintEffectPreferNoSchedule}
}

func isAnyRolls(taint corev1.Taint) bool { return taint.Key == awaitingRebootKey }

// RemoveTaints removes those of one roll, and no later one's.
func RemoveTaints(ctx context.Context, cluster Cluster, roll string) error {
	members, err := member.All(ctx, cluster)
	if err != nil {
		return err
	}
	return untaint(ctx, cluster, members, func(taint corev1.Taint) bool { return taint == awaitingReboot(roll) })
}

func untaint(ctx context.Context, cluster Cluster, members []member.Member, match func(corev1.Taint) bool) error {
	tainted := member.Select(members, func(m member.Member) bool { return slices.ContainsFunc(m.Taints, match) })
	return edit(ctx, cluster, member.Names(tainted), func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, match)
	})
}

// setTaint gives some Nodes a taint, or takes it from them.
func setTaint(ctx context.Context, cluster Cluster, names []string, taint corev1.Taint, wanted bool) error {
	return edit(ctx, cluster, names, func(node *corev1.Node) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.Key == taint.Key })
		if wanted {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	})
}
