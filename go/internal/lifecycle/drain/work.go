package drain

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/lifecycle/state"
)

const (
	doNotDisrupt = "karpenter.sh/do-not-disrupt"
	safeToEvict  = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

// Work says which pods postpone a reboot.
type Work struct {
	Selectors []Selector
	// Annotated adds those that ask Karpenter or the cluster autoscaler to leave them alone.
	Annotated bool
	// Limit is how long they can postpone it.
	Limit time.Duration
}

// Any reports whether any pod could postpone a reboot.
func (w Work) Any() bool { return len(w.Selectors) > 0 || w.Annotated }

// Among returns the pods that postpone a reboot.
func (w Work) Among(pods []corev1.Pod, serverTime time.Time) (waits []state.Wait) {
	for i := range pods {
		if why := w.why(&pods[i], serverTime); why != "" {
			waits = append(waits, state.Wait{Kind: "pod", Name: nameOf(&pods[i]), Reason: why})
		}
	}
	return waits
}

func (w Work) why(pod *corev1.Pod, serverTime time.Time) string {
	switch selector := firstMatch(w.Selectors, pod.Namespace, pod.Labels); {
	case finished(pod) || pod.DeletionTimestamp != nil:
	case selector != "":
		return "it matches the selector " + selector
	case !w.Annotated || ofDaemonSet(pod) || isStatic(pod): // Those never end.
	case pod.Annotations[safeToEvict] == "false":
		return "it is marked " + safeToEvict + "=false"
	case isUndisruptable(pod, serverTime):
		return "it is marked " + doNotDisrupt
	}
	return ""
}

// isUndisruptable reads Karpenter's annotation, which is "true", or a time that counts from the pod's start.
func isUndisruptable(pod *corev1.Pod, serverTime time.Time) bool {
	value := pod.Annotations[doNotDisrupt]
	if span, err := time.ParseDuration(value); err == nil && span > 0 {
		return pod.Status.StartTime == nil || serverTime.Sub(pod.Status.StartTime.Time) < span
	}
	return value == "true"
}
