package drain

import (
	"cmp"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle/state"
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
	options.Began = options.Clock()
	options.Deadline = options.Began + deadline
	options.Rules.StuckAfter = cmp.Or(options.Rules.StuckAfter, DefaultStuckAfter)
	options.Volumes = func(listed []string) []string { return listed }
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

func graceful(seconds int64) func(*kubetest.Pod) {
	return func(pod *kubetest.Pod) { pod.Spec.TerminationGracePeriodSeconds = &seconds }
}

func critical(pod *kubetest.Pod) { pod.Spec.Priority = new(int32(criticalPriority)) }

var osd = kubetest.Labelled("app", "rook-ceph-osd")

// cloudnative-pg/cloudnative-pg#2570
func TestNoGracePeriodTakesMoreThanHalfOfTheTime(t *testing.T) {
	for _, grace := range []int64{48, 100, 1800, 1 << 40} {
		inTrial(t, func(t *testing.T, n *trial) {
			n.AddPod("n1", "db", kubetest.Blocked, graceful(grace))
			require.NoError(t, n.drain(t, Options{Force: true}))
			assert.InDelta(t, deadline/2, n.told["db"], float64(tick))
		})
		for _, tier := range []func(*kubetest.Pod){critical, osd} {
			inTrial(t, func(t *testing.T, n *trial) {
				n.AddPod("n1", "web", graceful(90), takes(80*time.Second))
				n.AddPod("n1", "later", tier, graceful(grace))
				require.NoError(t, n.drain(t, Options{Force: true}))
				assert.InDelta(t, deadline/2, n.told["later"], float64(tick))
			})
		}
	}
}

func TestStorageOutlastsItsUsersEvenOnAMachineThatIsGoing(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "db", kubetest.Blocked, kubetest.WithClaim, graceful(30), takes(10*time.Second))
		n.AddPod("n1", "osd", osd, graceful(1800))
		require.NoError(t, n.drain(t, Options{Force: true}))
		assert.InDelta(t, n.told["db"]+10*time.Second, n.told["osd"], float64(tick))
	})
}

func TestStorageOutlastsItsUsersVolumesOnAMachineThatIsGoing(t *testing.T) {
	for release, want := range map[time.Duration]time.Duration{
		70 * time.Second: 70 * time.Second,
		time.Hour:        deadline - leastStorageGrace - stopMargin,
	} {
		inTrial(t, func(t *testing.T, n *trial) {
			n.AddPod("n1", "db", kubetest.WithClaim)
			n.AddPod("n1", "osd", osd, graceful(1800))
			n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = []corev1.UniqueVolumeName{"data"} })
			time.AfterFunc(release, func() { n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = nil }) })
			assert.Equal(t, release < deadline, n.drain(t, Options{Force: true}) == nil)
			assert.InDelta(t, want, n.told["osd"], float64(tick))
		})
	}
}

func TestStorageThatItsBudgetHoldsNamesTheUserThatStays(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "wedged", kubetest.WithClaim, takes(30*time.Minute))
		n.AddPod("n1", "osd", osd, kubetest.Blocked)
		err := n.drain(t, Options{Rules: Rules{StuckAfter: time.Second}})
		assert.ErrorContains(t, err, "the volume of pod default/wedged, which stays, let it stay too, with scuttle.neverEvict")
	})
}

func TestDecisiveBlockers(t *testing.T) {
	slow := state.Blocker{Pod: "slow", Terminating: true, HasVolume: true}
	db, engine := state.Blocker{Pod: "db", HasVolume: true}, state.Blocker{Pod: "engine"}
	assert.Equal(t, []state.Blocker{db}, Decisive([]state.Blocker{slow, engine, db}))
	assert.Equal(t, []state.Blocker{engine}, Decisive([]state.Blocker{slow, engine}))
	assert.Equal(t, []state.Blocker{slow}, Decisive([]state.Blocker{slow}))
}

func TestAnotherNodeCountsOnlyIfItTakesThesePods(t *testing.T) {
	tainted := func(effect corev1.TaintEffect) func(*corev1.Node) {
		return func(node *corev1.Node) { node.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: effect}} }
	}
	plain := func(*corev1.Node) {}
	for name, c := range map[string]struct {
		ours, other func(*corev1.Node)
		want        Company
	}{
		"plain":         {plain, plain, Accompanied},
		"cordoned":      {plain, func(node *corev1.Node) { node.Spec.Unschedulable = true }, Alone},
		"tainted":       {plain, tainted(corev1.TaintEffectNoSchedule), Alone},
		"only avoided":  {plain, tainted(corev1.TaintEffectPreferNoSchedule), Accompanied},
		"tainted alike": {tainted(corev1.TaintEffectNoSchedule), tainted(corev1.TaintEffectNoSchedule), Accompanied},
	} {
		inTrial(t, func(t *testing.T, n *trial) {
			n.Register("n2", "b")
			n.EditNode("n1", c.ours)
			n.EditNode("n2", c.other)
			assert.Equal(t, c.want, CompanyOf(t.Context(), n.Client("n1")), name)
		})
	}
}

func TestCriticalPodsPassBlockedOnesUnlessTheyMayBeTheirStorage(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "engine", kubetest.Blocked)
		n.AddPod("n1", "ingress", critical)
		require.Error(t, n.drain(t, Options{}))
		assert.InDelta(t, stallPatience, n.told["ingress"], float64(tick))
	})
	for _, hurry := range []bool{false, true} {
		inTrial(t, func(t *testing.T, n *trial) {
			n.AddPod("n1", "db", kubetest.Blocked, kubetest.WithClaim)
			n.AddPod("n1", "user", critical, kubetest.WithClaim)
			n.AddPod("n1", "unknown", critical)
			n.AddPod("n1", "osd", osd)
			require.Error(t, n.drain(t, Options{Hurry: hurry}))
			assert.Equal(t, []string{"db", "osd", "unknown"}, n.PodNames("n1"))
		})
	}
}

func TestStorageStaysWithItsUserOnlyOnceItsBudgetAllows(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "agent", kubetest.WithClaim, func(pod *kubetest.Pod) { pod.OwnerReferences[0].Kind = "DaemonSet" })
		n.AddPod("n1", "osd", osd, kubetest.Blocked)
		time.AfterFunc(time.Minute, func() { n.Unblock("n1") })
		require.NoError(t, n.drain(t, Options{}))
		assert.InDelta(t, time.Minute, time.Since(n.began), float64(time.Second))
		assert.Empty(t, n.told)
	})
}

func TestAUserThatComesLateHoldsStorageAgain(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "osd", osd, kubetest.Blocked)
		time.AfterFunc(5*time.Second, func() {
			n.AddPod("n1", "db", kubetest.WithClaim, takes(4*time.Second))
			n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = []corev1.UniqueVolumeName{"data"} })
			time.Sleep(time.Second)
			n.Unblock("n1")
			time.Sleep(14 * time.Second)
			n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = nil })
		})
		require.NoError(t, n.drain(t, Options{}))
		assert.InDelta(t, 20*time.Second, n.told["osd"], float64(minProbeInterval))
	})
}

func TestADetachIsWaitedForOnceTheNodeNoLongerListsIt(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		const volume = csiPrefix + "disk^one"
		n.SetAttachment(attachmentName(volume, "n1"), true)
		n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = []corev1.UniqueVolumeName{volume} })
		time.AfterFunc(time.Second, func() { n.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = nil }) })
		time.AfterFunc(10500*time.Millisecond, func() { n.SetAttachment(attachmentName(volume, "n1"), false) })
		require.NoError(t, n.drain(t, Options{}))
		assert.InDelta(t, 10500*time.Millisecond+detachInterval/2, time.Since(n.began), float64(detachInterval/2+tick))
	})
}

func TestStuckTimeCountsFromWhenThePodWasToldToGo(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		n.AddPod("n1", "wedged", takes(30*time.Minute))
		n.RemovePod("wedged")
		time.Sleep(100 * time.Second)
		n.began = time.Now()
		n.AddPod("n1", "dns", critical)
		assert.ErrorIs(t, n.drain(t, Options{}), ErrStuck)
		assert.InDelta(t, 5*time.Second+DefaultStuckAfter-100*time.Second, n.told["dns"], float64(2*time.Second))
		assert.Equal(t, []string{"wedged"}, n.PodNames("n1"))
	})
}

func ownedBy(owner string) func(*kubetest.Pod) {
	return func(pod *kubetest.Pod) {
		pod.OwnerReferences[0].Name, pod.OwnerReferences[0].UID = owner, types.UID(owner)
	}
}

func tolerant(pod *kubetest.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

func TestOnlyAPodThatWouldComeBackStays(t *testing.T) {
	madeEarlier := func(pod *kubetest.Pod) { pod.CreationTimestamp.Time = pod.CreationTimestamp.Add(-time.Hour) }
	ownerless := func(pod *kubetest.Pod) { pod.OwnerReferences = nil }
	for name, c := range map[string]struct {
		edits []func(*kubetest.Pod)
		pause time.Duration
		stay  int
	}{
		"bound late, one by one":        {[]func(*kubetest.Pod){madeEarlier}, 2 * time.Second, 0},
		"bound late, and tolerant":      {[]func(*kubetest.Pod){madeEarlier, tolerant}, 2 * time.Second, 0},
		"made at once":                  {nil, 0, 0},
		"tolerant, without an owner":    {[]func(*kubetest.Pod){tolerant, ownerless}, 2 * time.Second, 0},
		"tolerant, and made since":      {[]func(*kubetest.Pod){tolerant}, 2 * time.Second, 4},
		"each replacing the one before": {nil, 2 * time.Second, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inTrial(t, func(t *testing.T, n *trial) {
				n.AddPod("n1", "slow", graceful(60), takes(30*time.Second))
				time.AfterFunc(time.Second, func() {
					for i := range 4 {
						n.AddPod("n1", fmt.Sprint("db-", i), append([]func(*kubetest.Pod){ownedBy("db")}, c.edits...)...)
						time.Sleep(c.pause)
					}
				})
				require.NoError(t, n.drain(t, Options{}))
				assert.Len(t, n.PodNames("n1"), c.stay)
			})
		})
	}
}

func TestPodsThatCameBeforeADrainIsContinuedAreEvicted(t *testing.T) {
	inTrial(t, func(t *testing.T, n *trial) {
		for i := range 6 {
			n.AddPod("n1", fmt.Sprint("web-", i), ownedBy("web"), tolerant)
		}
		require.NoError(t, n.drain(t, Options{Earlier: []state.Pod{{Name: "default/old", UID: "old"}}}))
		assert.Empty(t, n.PodNames("n1"))
	})
}
