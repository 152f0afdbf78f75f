package lab

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods lists the pods of the default namespace that match a label selector.
func (c *Cluster) Pods(t testing.TB, selector string) []corev1.Pod {
	t.Helper()
	pods, err := c.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(t, err)
	return pods.Items
}

// IsReady reports whether a pod serves, and is not on its way out.
func IsReady(pod corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}

// WaitForPods waits until exactly count pods match a label selector, all of them ready.
func (c *Cluster) WaitForPods(t testing.TB, selector string, count int) []corev1.Pod {
	t.Helper()
	var pods []corev1.Pod
	Eventually(t, Patience, "ready pods with "+selector, func() bool {
		pods = c.Pods(t, selector)
		for _, pod := range pods {
			if !IsReady(pod) {
				return false
			}
		}
		return len(pods) == count
	})
	return pods
}
