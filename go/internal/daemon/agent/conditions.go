package agent

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/fleet/member"
	"slipway/internal/lifecycle/state"
)

// reasonPrefix marks a condition as ours. One that someone else has set is left alone.
const reasonPrefix = "Slipway"

var conditionTypes = []corev1.NodeConditionType{
	corev1.NodeMaintenancePlanned, corev1.NodeMaintenanceInProgress, corev1.NodeDrainInProgress, corev1.NodeDrained,
}

type finding struct{ reason, message string }

// conditionsOf returns the conditions that are true.
func conditionsOf(view state.View, status member.Status) map[corev1.NodeConditionType]finding {
	found := map[corev1.NodeConditionType]finding{}
	switch status.Activity {
	case member.Idle, member.Waiting, member.Postponed, member.Blocked:
		rebootWaits := slices.ContainsFunc(view.Standing(), func(r *state.Request) bool { return r.Trigger == state.Reboot })
		if rebootWaits || (status.Need != "" && status.RolledBack == "") {
			found[corev1.NodeMaintenancePlanned] = finding{"RebootPending", "The node is due for a reboot"}
		}
		return found
	case member.Returning, member.Unhealthy:
		found[corev1.NodeMaintenanceInProgress] = finding{"Returning", "The node is not back at work yet"}
		return found
	default:
		found[corev1.NodeMaintenanceInProgress] = finding{"Leaving", "The node is out of work, or on its way there"}
	}

	departure := view.Current()
	evicts := departure != nil && slices.ContainsFunc(departure.Steps, func(s state.Step) bool { return s.Phase == state.Evicting })
	switch {
	case status.Activity == member.Draining && evicts:
		found[corev1.NodeDrainInProgress] = finding{"Draining", "The node's pods are being evicted"}
	case status.Activity == member.Drained || (evicts && (departure.Outcome == state.Clean || departure.Outcome == state.Forced)):
		found[corev1.NodeDrained] = finding{"Drained", "Every pod that can move has gone"}
	}
	return found
}

// setConditions gives a Node those that are true, and removes our others.
func setConditions(node *corev1.Node, found map[corev1.NodeConditionType]finding, now time.Time) {
	for _, kind := range conditionTypes {
		conditions := node.Status.Conditions
		at := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
		finding, holds := found[kind]
		stamp := metav1.NewTime(now).Rfc3339Copy()
		want := corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionTrue, Reason: reasonPrefix + finding.reason, Message: finding.message,
			LastHeartbeatTime: stamp, LastTransitionTime: stamp,
		}
		switch ours := at >= 0 && strings.HasPrefix(conditions[at].Reason, reasonPrefix); {
		case at < 0 && holds:
			node.Status.Conditions = append(conditions, want)
		case ours && !holds:
			node.Status.Conditions = slices.Delete(conditions, at, at+1)
		case ours && conditions[at].Status == corev1.ConditionTrue:
			conditions[at].Reason, conditions[at].Message = want.Reason, want.Message
		case at >= 0 && holds && conditions[at].Status != corev1.ConditionTrue:
			conditions[at] = want
		}
	}
}
