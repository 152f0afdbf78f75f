package commands

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/tests/lab"
)

// The mixed node has 110 pods: plain ones and ones under budgets in ReplicaSets, and ones with a volume.
const (
	plainSets, plainReplicas   = 6, 14
	budgetSets, budgetReplicas = 4, 4
	volumePods                 = 10

	startTime  = 2 * time.Second
	detachTime = 2 * time.Second
)

// mixed plays kubelet and the CSI attacher for a node and its neighbour, and notes when things happen.
type mixed struct {
	*node
	mutex sync.Mutex
	// told and gone are by the pod, and for a pod with a volume gone is the end of the detach.
	told, gone map[string]time.Time
	// opened are the times at which each budget came to allow a disruption.
	opened map[string][]time.Time
	work   sync.WaitGroup
}

func stopsIn(seconds int) podOption {
	return func(pod *corev1.Pod) { pod.Labels["lingers"] = strconv.Itoa(seconds) }
}

// follow calls a function, under the mutex, for each event of a watch.
func follow[T any](m *mixed, watcher watch.Interface, err error, handle func(object T, deleted bool)) {
	require.NoError(m.t, err)
	m.work.Go(func() {
		for event := range watcher.ResultChan() {
			if object, ok := event.Object.(T); ok {
				m.mutex.Lock()
				handle(object, event.Type == watch.Deleted)
				m.mutex.Unlock()
			}
		}
	})
}

func (m *mixed) later(pause time.Duration, do func()) {
	m.work.Go(func() {
		time.Sleep(pause)
		do()
	})
}

func (m *mixed) playKubelets(ctx context.Context) {
	pods, started := m.CoreV1().Pods(m.name), map[types.UID]bool{}
	watcher, err := pods.Watch(ctx, metav1.ListOptions{})
	follow(m, watcher, err, func(pod *corev1.Pod, deleted bool) {
		switch {
		case deleted:
			m.gone[pod.Name] = time.Now()
		case pod.DeletionTimestamp != nil && m.told[pod.Name].IsZero():
			m.told[pod.Name] = time.Now()
			seconds, _ := strconv.Atoi(pod.Labels["lingers"])
			m.later(time.Duration(seconds)*time.Second, func() { m.release(pod.Name) })
		case pod.Spec.NodeName != "" && !started[pod.UID]:
			started[pod.UID] = true
			m.later(startTime, func() { // The round may be over by then.
				_, _ = pods.Patch(ctx, pod.Name, types.MergePatchType, []byte(runningStatus), metav1.PatchOptions{}, "status")
			})
		}
	})
}

func (m *mixed) playAttacher(ctx context.Context) {
	detaching := map[string]bool{}
	watcher, err := m.StorageV1().VolumeAttachments().Watch(ctx, metav1.ListOptions{})
	follow(m, watcher, err, func(attachment *storagev1.VolumeAttachment, deleted bool) {
		_, known := detaching[attachment.Name]
		switch {
		case attachment.Spec.NodeName != m.name:
		case deleted:
			m.gone[strings.TrimPrefix(*attachment.Spec.Source.PersistentVolumeName, m.name+"-")] = time.Now()
		case !known:
			detaching[attachment.Name] = false
			m.later(0, func() { m.attach(attachment.Name) })
		case attachment.DeletionTimestamp != nil && !detaching[attachment.Name]:
			detaching[attachment.Name] = true
			m.later(detachTime, func() { m.finishDetach(attachment.Name) })
		}
	})
}

func (m *mixed) followBudgets(ctx context.Context) {
	open := map[string]bool{}
	watcher, err := m.PolicyV1().PodDisruptionBudgets(m.name).Watch(ctx, metav1.ListOptions{})
	follow(m, watcher, err, func(budget *policyv1.PodDisruptionBudget, _ bool) {
		was := open[budget.Name]
		if open[budget.Name] = budget.Status.DisruptionsAllowed > 0; open[budget.Name] && !was {
			m.opened[budget.Name] = append(m.opened[budget.Name], time.Now())
		}
	})
}

func (n *node) takePodsOf(pool string) {
	n.patch(`{"metadata": {"labels": {"pool": "` + pool + `"}}, "spec": {"taints": null}}`)
	n.patch(`{"status": {"allocatable": {"pods": "200", "cpu": "1", "memory": "1Gi"}}}`, "status")
}

func (m *mixed) replicaSet(name string, replicas int32, stopSeconds int) {
	_, err := m.AppsV1().ReplicaSets(m.name).Create(m.t.Context(), &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name, "lingers": strconv.Itoa(stopSeconds)}},
				Spec:       corev1.PodSpec{NodeSelector: map[string]string{"pool": m.name}, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
			},
		},
	}, metav1.CreateOptions{})
	require.NoError(m.t, err)
}

func (m *mixed) fill() {
	m.useAttachDetach()
	m.takePodsOf(m.name)
	for i := range plainSets {
		m.replicaSet(fmt.Sprint("plain", i), plainReplicas, i)
	}
	for i := range budgetSets {
		name := fmt.Sprint("budget", i)
		m.replicaSet(name, budgetReplicas, 5-i)
		_, err := m.PolicyV1().PodDisruptionBudgets(m.name).Create(m.t.Context(), &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: policyv1.PodDisruptionBudgetSpec{
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, MaxUnavailable: new(intstr.FromInt(1)),
			},
		}, metav1.CreateOptions{})
		require.NoError(m.t, err)
	}
	for i := range volumePods {
		claim, _ := m.claim(fmt.Sprint("volume", i))
		m.pod(fmt.Sprint("volume", i), claim, stopsIn(i%6))
	}
	m.until("a full node", func() bool {
		pods, err := m.CoreV1().Pods(m.name).List(m.t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
		m.mutex.Lock()
		defer m.mutex.Unlock()
		return err == nil && len(pods.Items) == 110 && len(m.opened) == budgetSets && len(m.object().Status.VolumesAttached) == volumePods
	})
	makeNodeIn(m.t, m.ControlPlane).takePodsOf(m.name)
	time.Sleep(3 * time.Second) // The controllers are still writing statuses.
}

// slowestChain is the longest run of waits that no drain could shorten: for a budget to open again after each of its
// evictions, and then for the last pod to stop and its volume to detach.
func (m *mixed) slowestChain() (slowest time.Duration) {
	for pod, told := range m.told {
		chain := m.gone[pod].Sub(told)
		budget, _, _ := strings.Cut(pod, "-")
		for other, earlier := range m.told {
			if strings.HasPrefix(other, budget+"-") && m.opened[budget] != nil && earlier.Before(told) {
				next := slices.IndexFunc(m.opened[budget], earlier.Before)
				require.NotEqual(m.t, -1, next, "the budget %s was broken", budget)
				chain += m.opened[budget][next].Sub(earlier)
			}
		}
		slowest = max(slowest, chain)
	}
	return slowest
}

// drainMixed returns the seconds that a drain takes, and those of the slowest chain in it.
func drainMixed(b *testing.B, cp *lab.ControlPlane, drain func(*node)) (took, chain float64) {
	m := &mixed{node: makeNodeIn(b, cp), told: map[string]time.Time{}, gone: map[string]time.Time{}, opened: map[string][]time.Time{}}
	ctx, cancel := context.WithCancel(b.Context())
	m.playKubelets(ctx)
	m.playAttacher(ctx)
	m.followBudgets(ctx)
	m.fill()
	took = seconds(func() { drain(m.node) })
	m.until("the last detach", func() bool { return len(m.attachments()) == 0 })
	time.Sleep(startTime + time.Second)
	cancel()
	m.work.Wait()
	assert.Len(b, m.gone, 110)
	return took, m.slowestChain().Seconds()
}

func BenchmarkDrainAMixedNode(b *testing.B) {
	cp := lab.StartControlPlane(b, lab.ControlPlaneOptions{})
	cp.StartControllers(b, "replicaset,disruption,attachdetach,persistentvolume-binder")
	cp.StartScheduler(b)
	var ours, chains, kubectl lab.Samples
	for b.Loop() {
		took, chain := drainMixed(b, cp, func(n *node) { n.expect(0, "drain") })
		ours, chains = append(ours, took), append(chains, chain)
		took, _ = drainMixed(b, cp, func(n *node) { n.Kubectl(b, "drain", n.name) })
		kubectl = append(kubectl, took)
	}
	ours.Over(chains).Report(b, "slipway/chain")
	kubectl.Over(ours).Report(b, "kubectl/slipway")
	ours.Report(b, "slipway-s")
	chains.Report(b, "chain-s")
	kubectl.Report(b, "kubectl-s")
}
