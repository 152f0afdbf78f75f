package commands

import (
	"context"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/tests/lab"
)

const workloadControllers = "deployment,replicaset,disruption,job,ttl-after-finished,garbagecollector"

// workloads plays every kubelet for the default namespace, and keeps count of each Deployment's ready pods.
type workloads struct {
	*rig
	mutex sync.Mutex
	// ready has the node of each ready pod, by the pod's label "app" and its name.
	ready map[string]map[string]string
	// started counts the pods that were bound, and down is the time without a ready pod, by the label.
	started   int
	down      map[string]time.Duration
	downSince map[string]time.Time
}

// playKubelets starts and stops each pod after a time. One whose image is "bad" starts only the first time.
func (r *rig) playKubelets(start, stop time.Duration) *workloads {
	w := &workloads{rig: r, ready: map[string]map[string]string{}, down: map[string]time.Duration{}, downSince: map[string]time.Time{}}
	r.StartScheduler(r.t)
	ctx, pods := r.t.Context(), r.CoreV1().Pods("default")
	watcher, err := pods.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
	require.NoError(r.t, err)
	var work sync.WaitGroup
	r.t.Cleanup(work.Wait)
	later := func(pause time.Duration, do func()) { work.Go(func() { time.Sleep(pause); do() }) }
	work.Go(func() {
		begun, told, bad := map[types.UID]bool{}, map[types.UID]bool{}, 0
		for event := range watcher.ResultChan() {
			pod, is := event.Object.(*corev1.Pod)
			if !is {
				continue
			}
			w.see(pod, event.Type == watch.Deleted, pod.Spec.NodeName != "" && !begun[pod.UID])
			switch {
			case event.Type == watch.Deleted:
			case pod.DeletionTimestamp != nil && !told[pod.UID]:
				told[pod.UID] = true
				later(stop, func() { _ = pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}) })
			case pod.Spec.NodeName != "" && !begun[pod.UID]:
				if begun[pod.UID] = true; pod.Spec.Containers[0].Image == "bad" {
					if bad++; bad > 1 {
						continue
					}
				}
				later(start, func() {
					_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(runningStatus), metav1.PatchOptions{}, "status")
				})
			}
		}
	})
	return w
}

func (w *workloads) see(pod *corev1.Pod, deleted, bound bool) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	app := pod.Labels["app"]
	if bound {
		w.started++
	}
	if w.ready[app] == nil {
		w.ready[app] = map[string]string{}
	}
	before := len(w.ready[app])
	if delete(w.ready[app], pod.Name); !deleted && pod.DeletionTimestamp == nil && pod.Status.Phase == corev1.PodRunning {
		w.ready[app][pod.Name] = pod.Spec.NodeName
	}
	if after := len(w.ready[app]); before > 0 && after == 0 {
		w.downSince[app] = time.Now()
	} else if before == 0 && after > 0 && !w.downSince[app].IsZero() {
		w.down[app] += time.Since(w.downSince[app])
	}
}

func (w *workloads) create(name string, replicas int32, edits ...func(*appsv1.DeploymentSpec)) {
	labels := map[string]string{"app": name}
	spec := appsv1.DeploymentSpec{
		Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "none"}}},
		},
	}
	for _, edit := range edits {
		edit(&spec)
	}
	_, err := w.AppsV1().Deployments("default").Create(context.Background(), &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	require.NoError(w.t, err)
}

// untilExactly waits until there are so many pods, all ready, and returns how many have been started so far.
func (w *workloads) untilExactly(count int) (started int) {
	w.t.Helper()
	lab.Eventually(w.t, 3*time.Minute, "the pods", func() bool {
		all := strings.Fields(w.Kubectl(w.t, "get", "pods", "--output=name"))
		w.mutex.Lock()
		defer w.mutex.Unlock()
		ready := 0
		for _, pods := range w.ready {
			ready += len(pods)
		}
		started = w.started
		return ready == count && len(all) == count
	})
	return started
}

// downtime returns the time without a ready pod, of the Deployments that had any.
func (w *workloads) downtime() map[string]time.Duration {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return maps.Clone(w.down)
}
