package drain

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube/kubetest"
)

const deadline = 100 * time.Second

// trial is a node, and when each of its pods was told to go.
type trial struct {
	*kubetest.Server
	began time.Time
	told  map[string]time.Duration
	verbs map[string]kubetest.Verb
}

func inTrial(t *testing.T, test func(*testing.T, *trial)) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	synctest.Test(t, func(t *testing.T) {
		n := &trial{Server: kubetest.New(), began: time.Now(), told: map[string]time.Duration{}, verbs: map[string]kubetest.Verb{}}
		n.Observe = func(write kubetest.Write) {
			n.told[write.Pod.Name], n.verbs[write.Pod.Name] = time.Since(n.began), write.Verb
		}
		n.Register("n1", "a")
		test(t, n)
		time.Sleep(time.Hour) // The pods' last timers.
	})
}

func (n *trial) drain(t *testing.T, options Options) error {
	options.Clock = func() time.Duration { return time.Hour + time.Since(n.began) }
	options.Deadline = time.Hour + deadline
	options.Guard, options.Report = func(*corev1.Node) error { return nil }, func(Progress) {}
	return Run(t.Context(), n.Client("n1"), options)
}

func takes(stop time.Duration) func(*kubetest.Pod) {
	return func(pod *kubetest.Pod) { pod.Stop = stop }
}

func TestTiersGoInTurn(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "web", takes(4*time.Second))
		n.AddPod("n1", "dns", takes(2*time.Second), func(pod *kubetest.Pod) { pod.Spec.Priority = new(int32(criticalPriority)) })
		n.AddPod("n1", "storage")
		n.AddPod("n1", "agent", func(pod *kubetest.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" })
		last, err := ParseSelector("app=storage")
		require.NoError(t, err)
		require.NoError(t, n.drain(t, Options{Rules: Rules{Last: []Selector{last}}}))
		assert.Zero(t, n.told["web"])
		assert.Equal(t, 4*time.Second, n.told["dns"])
		assert.InDelta(t, 6*time.Second, n.told["storage"], float64(idleTick))
		assert.Equal(t, []string{"agent"}, n.PodNames("n1"))
	})
}

func TestABudgetHoldsToTheEndUnlessTheMachineIsGoing(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "db", kubetest.Blocked)
		assert.ErrorContains(t, n.drain(t, Options{}), "the deadline passed while waiting for pod default/db (blocked by the disruption budget default/db")
		assert.Empty(t, n.told)
	})
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "db", kubetest.Blocked)
		require.NoError(t, n.drain(t, Options{Force: true}))
		assert.Equal(t, kubetest.DeletePod, n.verbs["db"])
		assert.InDelta(t, deadline-5*time.Second-stopMargin, n.told["db"], float64(tick))
	})
}

func TestABudgetThatOpensIsUsedAtTheNextProbe(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "db", kubetest.Blocked)
		time.AfterFunc(10*time.Second, func() { n.Unblock("n1") })
		require.NoError(t, n.drain(t, Options{Force: true}))
		assert.Equal(t, kubetest.Evict, n.verbs["db"])
		assert.InDelta(t, 10*time.Second, n.told["db"], float64(minProbeInterval+tick))
	})
}

func TestAVolumeIsWaitedFor(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = []corev1.UniqueVolumeName{"data"} })
		time.AfterFunc(time.Minute, func() { n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = nil }) })
		require.NoError(t, n.drain(t, Options{}))
		assert.Equal(t, time.Minute, time.Since(n.began))
	})
}

func TestAHurriedDrainByChoiceBreaksNoBudget(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "db", kubetest.Blocked)
		n.AddPod("n1", "web")
		assert.ErrorContains(t, n.drain(t, Options{Hurry: true}), "it was hurried")
		assert.Equal(t, []string{"db"}, n.PodNames("n1"))
	})
}
