package drain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/lifecycle/state"
)

// criticalPriority is that of system-cluster-critical.
const criticalPriority = 2_000_000_000

// Tier is a pod's turn. Each tier waits for those before it, which may need it.
type Tier int

// The tiers. Last also waits for the others' volumes, since its pods may be what serves them.
const (
	Ordinary Tier = iota
	Critical
	Last
)

// Selector picks pods by their labels, in one namespace or in all.
type Selector struct {
	text      string
	namespace string
	labels    labels.Selector
}

// ParseSelector reads "LABELS", "NAMESPACE:LABELS" or "NAMESPACE:", with LABELS as kubectl takes them.
func ParseSelector(text string) (Selector, error) {
	namespace, query, scoped := strings.Cut(text, ":")
	if !scoped {
		namespace, query = "", text
	}
	parsed, err := labels.Parse(query)
	if namespace = strings.TrimSpace(namespace); err != nil || (namespace == "" && parsed.Empty()) {
		return Selector{}, fmt.Errorf("%q is no pod selector: write it like app=storage, rook-ceph:app=osd or rook-ceph:", text) //nolint:staticcheck // The colon is syntax.
	}
	return Selector{text, namespace, parsed}, nil
}

func firstMatch(selectors []Selector, pod *corev1.Pod) string {
	for _, s := range selectors {
		if (s.namespace == "" || s.namespace == pod.Namespace) && s.labels.Matches(labels.Set(pod.Labels)) {
			return s.text
		}
	}
	return ""
}

// Rules are an operator's exceptions to the usual order.
type Rules struct{ Last, Stay []Selector }

// Describe says what a drain would do with a pod.
func (r Rules) Describe(pod *corev1.Pod) state.Pod {
	described := state.Pod{Name: pod.Namespace + "/" + pod.Name, UID: pod.UID}
	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch selector := firstMatch(r.Stay, pod); {
	case mirror:
		described.Stays = "it is a static pod"
	case owner != nil && owner.Kind == "DaemonSet":
		described.Stays = "it belongs to a DaemonSet"
	case selector != "":
		described.Stays = "it matches the selector " + selector
	case !finished(pod):
		var notes []string
		if owner == nil {
			notes = append(notes, "it has no owner, so nothing will replace it")
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.EmptyDir != nil }) {
			notes = append(notes, "its emptyDir data is lost")
		}
		described.Note = strings.Join(notes, "; ")
	}
	return described
}

// Tier returns a pod's turn.
func (r Rules) Tier(pod *corev1.Pod) Tier {
	switch {
	case firstMatch(r.Last, pod) != "":
		return Last
	case pod.Spec.Priority != nil && *pod.Spec.Priority >= criticalPriority:
		return Critical
	}
	return Ordinary
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// over reports whether all that is left of a pod is an object that a finalizer holds.
func over(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && finished(pod) && len(pod.Finalizers) > 0 &&
		(pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0)
}

func toleratesCordon(pod *corev1.Pod) bool {
	for _, toleration := range pod.Spec.Tolerations {
		if (toleration.Key == "" || toleration.Key == corev1.TaintNodeUnschedulable) && toleration.Value == "" &&
			(toleration.Effect == "" || toleration.Effect == corev1.TaintEffectNoSchedule) {
			return true
		}
	}
	return false
}
