package scenarios

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/tests/lab"
)

// addonPodAddress is every pod's address. It is on loopback, in the lab's own network namespace.
const addonPodAddress = "192.0.2.1"

// startAddonKubelet stands in for a node, whose pods do what their annotations say:
//
//	lab/awaits   stay pending, with an event, until this ConfigMap exists
//	lab/startup  take this long
//	lab/fails    fail, if it is a Job's
func startAddonKubelet(t testing.TB, cluster *lab.Cluster) {
	t.Helper()
	lab.MustRun(t, "ip", "address", "replace", addonPodAddress+"/32", "dev", "lo")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: lab.NodeName, Labels: map[string]string{corev1.LabelOSStable: "linux"}}}
	_, err := cluster.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
	require.NoError(t, err)
	_, err = cluster.CoreV1().Nodes().Patch(t.Context(), node.Name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	pods, err := cluster.CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for event := range pods.ResultChan() {
			pod, ok := event.Object.(*corev1.Pod)
			switch {
			case ok && event.Type == watch.Added:
				running.Go(func() { runAddonPod(t.Context(), cluster, pod) })
			case ok && event.Type == watch.Modified && pod.DeletionTimestamp != nil:
				_ = cluster.CoreV1().Pods(pod.Namespace).Delete(t.Context(), pod.Name, *metav1.NewDeleteOptions(0))
			}
		}
	})
}

// runAddonPod drops errors, since a pod may be deleted at any time.
func runAddonPod(ctx context.Context, cluster *lab.Cluster, pod *corev1.Pod) {
	core := cluster.CoreV1()
	warn := func(reason, message string) {
		_, _ = core.Events(pod.Namespace).Create(ctx, &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name + "." + reason}, Type: corev1.EventTypeWarning, Reason: reason, Message: message,
			InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		}, metav1.CreateOptions{})
	}
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: lab.NodeName}}
	_ = core.Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{})
	if name := pod.Annotations["lab/awaits"]; name != "" {
		var once sync.Once
		_ = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			_, err := core.ConfigMaps(pod.Namespace).Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				once.Do(func() { warn("Unhealthy", err.Error()) })
			}
			return err == nil, nil
		})
	}
	startup, _ := time.ParseDuration(pod.Annotations["lab/startup"])
	time.Sleep(startup)
	status := `{"phase":"Running","podIP":"` + addonPodAddress + `","conditions":[{"type":"Ready","status":"True"}]}`
	if pod.Annotations["lab/fails"] != "" {
		warn("Failed", pod.Annotations["lab/fails"])
		status = `{"phase":"Failed"}`
	} else if pod.Spec.RestartPolicy != corev1.RestartPolicyAlways {
		status = `{"phase":"Succeeded"}`
	}
	_, _ = core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, []byte(`{"status":`+status+`}`), metav1.PatchOptions{}, "status")
}
