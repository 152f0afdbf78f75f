// Package cordon cordons a Node under our own mark, and undoes only what bears that mark.
package cordon

import (
	"context"
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Each annotation holds a Mark. They are apart because either thing can be someone else's doing.
const (
	cordonAnnotation    = "slipway/cordon"
	exclusionAnnotation = "slipway/load-balancer-exclusion"
)

// Mark says why and in which boot we changed the Node.
type Mark struct {
	Reason state.Trigger `json:"reason"`
	BootID string        `json:"bootID"`
	// Request makes each request's cordon a write, which fails an undo that had read the Node before it.
	Request string `json:"request,omitempty"`
	// Seconds, if set, is how long the node's daemon lets the cordon stand for a request that it does not know.
	Seconds int `json:"seconds,omitempty"`
}

// Held reports whether the cordon stays until an operator lifts it.
func (m Mark) Held() bool { return m.Reason == state.Drain || m.Reason == state.Leave }

func read(node *corev1.Node, annotation string) (Mark, bool) {
	var mark Mark
	return mark, json.Unmarshal([]byte(node.Annotations[annotation]), &mark) == nil && mark.Reason != ""
}

// Ours returns the mark of the Node's cordon, if it is cordoned and by us.
func Ours(node *corev1.Node) (Mark, bool) {
	mark, marked := read(node, cordonAnnotation)
	return mark, marked && node.Spec.Unschedulable && !setByAnother(node)
}

// Foreign reports whether someone else has cordoned the Node.
func Foreign(node *corev1.Node) bool {
	_, ours := Ours(node)
	return node.Spec.Unschedulable && !ours
}

// Marked returns our mark if anything on the Node is still our doing.
func Marked(node *corev1.Node) (Mark, bool) {
	if mark, ok := read(node, cordonAnnotation); ok {
		return mark, true
	}
	return read(node, exclusionAnnotation)
}

// Stale reports whether someone has lifted the cordon that our mark speaks of.
func Stale(node *corev1.Node) bool {
	_, marked := Marked(node)
	_, cordonMarked := read(node, cordonAnnotation)
	return (marked && !node.Spec.Unschedulable) || (cordonMarked && Foreign(node))
}

// setByAnother catches an uncordon and a new cordon that both happened while we were not watching.
func setByAnother(node *corev1.Node) bool {
	for _, entry := range node.ManagedFields {
		if entry.Manager == kube.Manager || entry.FieldsV1 == nil {
			continue
		}
		var fields struct {
			Spec map[string]any `json:"f:spec"`
		}
		if json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec["f:unschedulable"] != nil {
			return true
		}
	}
	return false
}

// Set cordons the Node and takes it out of load balancers, where nobody has yet. It fails with a
// conflict if the Node has changed since it was read.
func Set(ctx context.Context, cluster kube.Cluster, node *corev1.Node, mark Mark) (*corev1.Node, error) {
	if earlier, ours := Ours(node); ours && earlier.Held() && !mark.Held() {
		mark = earlier
	}
	text, err := json.Marshal(mark)
	if err != nil {
		return nil, err
	}
	want := node.DeepCopy()
	want.Labels, want.Annotations = clone(node.Labels), clone(node.Annotations)
	want.Spec.Unschedulable = true
	if want.Annotations[cordonAnnotation] = string(text); Foreign(node) {
		delete(want.Annotations, cordonAnnotation)
	}
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; !excluded || node.Annotations[exclusionAnnotation] != "" {
		want.Labels[corev1.LabelNodeExcludeBalancers] = kube.Manager
		want.Annotations[exclusionAnnotation] = string(text)
	}
	return update(ctx, cluster, node, want)
}

// Lift undoes Set. Another's cordon or exclusion stays.
func Lift(ctx context.Context, cluster kube.Cluster, node *corev1.Node) (*corev1.Node, error) {
	want := node.DeepCopy()
	want.Spec.Unschedulable = Foreign(node)
	if node.Annotations[exclusionAnnotation] != "" && node.Labels[corev1.LabelNodeExcludeBalancers] == kube.Manager {
		delete(want.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(want.Annotations, cordonAnnotation)
	delete(want.Annotations, exclusionAnnotation)
	return update(ctx, cluster, node, want)
}

func clone(from map[string]string) map[string]string {
	to := map[string]string{}
	maps.Copy(to, from)
	return to
}

func update(ctx context.Context, cluster kube.Cluster, from, to *corev1.Node) (*corev1.Node, error) {
	if from.Spec.Unschedulable == to.Spec.Unschedulable && maps.Equal(from.Labels, to.Labels) && maps.Equal(from.Annotations, to.Annotations) {
		return from, nil
	}
	return cluster.UpdateNode(ctx, from, to)
}
