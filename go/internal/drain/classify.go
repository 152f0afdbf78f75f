package drain

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/state"
)

// criticalPriority is that of system-cluster-critical.
const criticalPriority = 2_000_000_000

// Describe says what a drain would do with a pod.
func Describe(pod *corev1.Pod) state.Pod {
	described := state.Pod{Name: pod.Namespace + "/" + pod.Name, UID: pod.UID}
	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case mirror:
		described.Stays = "it is a static pod"
	case owner != nil && owner.Kind == "DaemonSet":
		described.Stays = "it belongs to a DaemonSet"
	case !finished(pod):
		var notes []string
		if owner == nil {
			notes = append(notes, "it has no owner, so nothing will replace it")
		}
		for _, volume := range pod.Spec.Volumes {
			if volume.EmptyDir != nil {
				notes = append(notes, "its emptyDir data is lost")
				break
			}
		}
		described.Note = strings.Join(notes, "; ")
	}
	return described
}

// Critical reports whether a pod goes only after the ordinary ones, which may need it.
func Critical(pod *corev1.Pod) bool {
	return pod.Spec.Priority != nil && *pod.Spec.Priority >= criticalPriority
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
