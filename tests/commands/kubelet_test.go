package commands

import (
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"
)

const runningStatus = `{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`

// playKubelet finishes the deletion of the node's pods at once, but for those that linger.
func (n *node) playKubelet() {
	ctx, pods := n.t.Context(), n.CoreV1().Pods(n.name)
	watcher, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(n.t, err)
	var work sync.WaitGroup
	n.t.Cleanup(work.Wait)
	work.Go(func() {
		// The API server ends a watch that falls behind, as in the drain of a thousand pods.
		for ; err == nil && ctx.Err() == nil; watcher, err = pods.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"}) {
			for event := range watcher.ResultChan() {
				pod, ok := event.Object.(*corev1.Pod)
				if !ok || event.Type == watch.Deleted || pod.DeletionTimestamp == nil || *pod.DeletionGracePeriodSeconds == 0 || pod.Labels["lingers"] != "" {
					continue
				}
				options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
				options.GracePeriodSeconds = new(int64(0))
				work.Go(func() { _ = pods.Delete(ctx, pod.Name, *options) })
			}
			time.Sleep(10 * time.Millisecond) // A watch that cannot connect is only empty.
		}
	})
}

type podOption func(*corev1.Pod)

func lingers(pod *corev1.Pod) { pod.Labels["lingers"] = "yes" }

func critical(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-cluster-critical" }

func ownerless(pod *corev1.Pod) { pod.OwnerReferences = nil }

func ofDaemonSet(pod *corev1.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" }

func app(name string) podOption { return func(pod *corev1.Pod) { pod.Labels["app"] = name } }

func grace(seconds int64) podOption {
	return func(pod *corev1.Pod) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
}

func volume(source corev1.VolumeSource) podOption {
	return func(pod *corev1.Pod) { pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}} }
}

// pod makes a running, ready pod on the node. Its label "app" is its name, unless an option says otherwise.
func (n *node) pod(name string, options ...podOption) *corev1.Pod {
	n.t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"app": name},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: name, UID: types.UID(name), Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: n.name, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}
	for _, option := range options {
		option(pod)
	}
	pods := n.CoreV1().Pods(n.name)
	pod, err := pods.Create(n.t.Context(), pod, metav1.CreateOptions{})
	if assert.NoError(n.t, err) {
		// A running drain can have evicted it already.
		_, _ = pods.Patch(n.t.Context(), name, types.MergePatchType, []byte(runningStatus), metav1.PatchOptions{}, "status")
	}
	return pod
}

func (n *node) getPod(name string) *corev1.Pod {
	n.t.Helper()
	pod, err := n.CoreV1().Pods(n.name).Get(n.t.Context(), name, metav1.GetOptions{})
	require.NoError(n.t, err)
	return pod
}

// release finishes the deletion of a pod that lingers.
func (n *node) release(name string) {
	n.t.Helper()
	require.NoError(n.t, n.CoreV1().Pods(n.name).Delete(n.t.Context(), name, *metav1.NewDeleteOptions(0)))
}

// pods returns the names of the namespace's pods, with " (terminating)" after those that are.
func (n *node) pods() []string {
	n.t.Helper()
	list, err := n.CoreV1().Pods(n.name).List(n.t.Context(), metav1.ListOptions{})
	require.NoError(n.t, err)
	var names []string
	for _, pod := range list.Items {
		if pod.DeletionTimestamp != nil {
			pod.Name += " (terminating)"
		}
		names = append(names, pod.Name)
	}
	return names
}

func (n *node) untilPodsAre(names ...string) {
	n.t.Helper()
	n.until("other pods", func() bool { return slices.Equal(n.pods(), names) })
}

// budget makes a disruption budget over an app's pods, and waits until the real controller has counted them.
func (n *node) budget(name, app string, minAvailable int) {
	n.t.Helper()
	budgets := n.PolicyV1().PodDisruptionBudgets(n.name)
	pods, err := n.CoreV1().Pods(n.name).List(n.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app})
	require.NoError(n.t, err)
	_, err = budgets.Create(n.t.Context(), &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}, MinAvailable: new(intstr.FromInt(minAvailable)),
		},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
	n.until("the budget's status", func() bool {
		budget, err := budgets.Get(n.t.Context(), name, metav1.GetOptions{})
		return err == nil && int(budget.Status.CurrentHealthy) == len(pods.Items)
	})
}

// blockedPod makes a pod that a budget of its name does not let go.
func (n *node) blockedPod(name string, options ...podOption) {
	n.t.Helper()
	n.pod(name, options...)
	n.budget(name, name, 1)
}

func (n *node) openBudget(name string) {
	n.t.Helper()
	_, err := n.PolicyV1().PodDisruptionBudgets(n.name).Patch(n.t.Context(), name, types.MergePatchType,
		[]byte(`{"spec": {"minAvailable": 0}}`), metav1.PatchOptions{})
	require.NoError(n.t, err)
}
