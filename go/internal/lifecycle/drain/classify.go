package drain

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/lifecycle/state"
)

// criticalPriority is that of system-cluster-critical.
const criticalPriority = 2_000_000_000

// DefaultStuckAfter is Rules.StuckAfter unless the operator has set it.
const DefaultStuckAfter = 2 * time.Minute

// Tier is a pod's turn. Each tier waits for those before it, which may need it.
type Tier int

// The tiers. Storage also waits for the others' volumes.
const (
	Ordinary Tier = iota
	Critical
	Storage
)

// knownStorage has the labels of the pods that serve volumes in Longhorn and in Rook.
var knownStorage = map[string][]string{
	"longhorn.io/component": {"instance-manager", "share-manager"},
	"app":                   {"rook-ceph-osd", "rook-ceph-mon", "rook-ceph-mds", "rook-ceph-nfs"},
}

// Rules are an operator's exceptions to the usual order.
type Rules struct {
	Last, Stay []Selector
	// InPlace are the pods that stay on a machine that will return, and AllInPlace says that all do.
	InPlace    []Selector
	AllInPlace bool
	// StuckAfter is how long after its grace period a pod that is still terminating is no longer waited for.
	StuckAfter time.Duration
}

// ForGood returns the rules for pods that must find another node.
func (r Rules) ForGood() Rules {
	r.InPlace, r.AllInPlace = nil, false
	return r
}

// Exceptions returns the rules' choice of pods, to be stored.
func (r Rules) Exceptions() state.Exceptions {
	return state.Exceptions{Last: textsOf(r.Last), Stay: textsOf(r.Stay), InPlace: textsOf(r.InPlace), AllInPlace: r.AllInPlace}
}

// With returns rules that have some stored exceptions too.
func (r Rules) With(more state.Exceptions) Rules {
	r.Last, r.Stay, r.InPlace = withTexts(r.Last, more.Last), withTexts(r.Stay, more.Stay), withTexts(r.InPlace, more.InPlace)
	r.AllInPlace = r.AllInPlace || more.AllInPlace
	return r
}

// Describe says what a drain would do with a pod.
func (r Rules) Describe(pod *corev1.Pod) state.Pod {
	described := state.Pod{Name: nameOf(pod), UID: pod.UID}
	switch selector := firstMatch(r.Stay, pod.Namespace, pod.Labels); {
	case isStatic(pod):
		described.Stays = "it is a static pod"
	case ofDaemonSet(pod):
		described.Stays = "it belongs to a DaemonSet"
	case selector != "":
		described.Stays = "it matches the selector " + selector
	case r.AllInPlace || firstMatch(r.InPlace, pod.Namespace, pod.Labels) != "":
		described.Stays, described.InPlace = "it stops in place, and starts again at the boot", true
	case !finished(pod):
		var notes []string
		if metav1.GetControllerOfNoCopy(pod) == nil {
			notes = append(notes, "it has no owner, so nothing will replace it")
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool { return volume.EmptyDir != nil }) {
			notes = append(notes, "its emptyDir data is lost")
		}
		described.Note = strings.Join(notes, "; ")
	}
	return described
}

// IsStorage reports whether a pod serves volumes, as far as its labels tell.
func (r Rules) IsStorage(namespace string, labels map[string]string) bool {
	for key, values := range knownStorage {
		if slices.Contains(values, labels[key]) {
			return true
		}
	}
	return firstMatch(r.Last, namespace, labels) != ""
}

// Tier returns a pod's turn.
func (r Rules) Tier(pod *corev1.Pod) Tier {
	switch {
	case r.IsStorage(pod.Namespace, pod.Labels):
		return Storage
	case pod.Spec.Priority != nil && *pod.Spec.Priority >= criticalPriority:
		return Critical
	}
	return Ordinary
}

// usesStorage reports whether a pod has a volume that another pod may be serving.
func usesStorage(pod *corev1.Pod) bool {
	return !finished(pod) && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.NFS != nil || v.ISCSI != nil
	})
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

func isStatic(pod *corev1.Pod) bool {
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror
}

func ofDaemonSet(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// over reports whether all that is left of a pod is an object that a finalizer holds.
func over(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && finished(pod) && len(pod.Finalizers) > 0 &&
		(pod.DeletionGracePeriodSeconds == nil || *pod.DeletionGracePeriodSeconds == 0)
}

// isStuck reports whether a pod has been terminating for too long. Its deletionTimestamp is the end of its grace
// period, by the API server's clock.
func (r Rules) isStuck(pod *corev1.Pod, serverTime time.Time) bool {
	return pod.DeletionTimestamp != nil && serverTime.Sub(pod.DeletionTimestamp.Time) > r.StuckAfter
}
