package commands

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kubectl's own drain cannot do this (kubernetes/kubernetes#131241, aws-node-termination-handler#146).
func TestDrainEmptiesTheNodeWithKubeletsCredential(t *testing.T) {
	n := newNode(t)
	n.pod("plain")
	n.pod("bare", ownerless)
	n.pod("cache", volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}))
	n.pod("agent", ofDaemonSet)
	n.pod("static", func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "x"} })
	n.pod("elsewhere", func(pod *corev1.Pod) { pod.Spec.NodeName = "another" })

	result := n.run("drain")
	require.Zero(t, result.Code, result.Stderr)
	assert.Equal(t, "Node "+n.name+" is drained: 3 evicted, 2 staying\n", result.Stdout)
	assert.Contains(t, result.Stderr, "/bare (it has no owner")
	assert.Contains(t, result.Stderr, "/cache (its emptyDir data is lost)")
	assert.Equal(t, []string{"agent", "elsewhere", "static"}, n.pods())
	assert.True(t, n.cordoned())
	assert.Contains(t, n.object().Labels, corev1.LabelNodeExcludeBalancers)
	assert.Equal(t, "clean", n.json("drain")["outcome"])

	assert.Contains(t, n.expect(0, "uncordon"), "Uncordoned")
	assert.False(t, n.cordoned())
	assert.Empty(t, n.object().Labels)
	assert.Empty(t, n.object().Annotations)
	assert.Contains(t, n.expect(0, "uncordon"), "is not cordoned")
}

// kubernetes/kubectl#172
func TestDrainNamesWhatBlocksItAndEvictsTheRest(t *testing.T) {
	n := newNode(t)
	n.blockedPod("a-database")
	n.pod("torn")
	n.budget("first", "torn", 0)
	n.budget("second", "torn", 0)
	n.pod("web")

	drain := n.start("drain")
	n.untilStatusSays("more than one PodDisruptionBudget")
	n.untilPodsAre("a-database", "torn")
	drain.Kill()
	out := n.expect(1, "drain", "--timeout=3s")
	assert.Contains(t, out, "the deadline passed while waiting for pod "+n.name+"/a-database (blocked by the disruption budget "+n.name+"/a-database, which needs 1 healthy pods")
	assert.Equal(t, []string{"a-database", "torn"}, n.pods())
}

func TestDrainTakesNoMoreThanABudgetAllowsAndGoesOnWhenItOpens(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"a", "b", "c"} {
		n.pod(name, app("quorum"))
	}
	n.budget("quorum", "quorum", 2)
	drain := n.start("drain")
	n.untilStatusSays("needs 2 healthy pods and has 2")
	n.until("one pod to go", func() bool { return len(n.pods()) == 2 })
	assert.NotContains(t, strings.Join(n.pods(), ""), "terminating")

	n.openBudget("quorum")
	assert.Zero(t, drain.Wait(t))
	assert.Empty(t, n.pods())
}

func TestCriticalPodsGoAfterOrdinaryOnes(t *testing.T) {
	n := newNode(t)
	n.pod("dns", critical)
	n.pod("web", lingers)
	drain := n.start("drain")
	n.untilStatusSays("web: terminating")
	assert.Equal(t, []string{"dns", "web (terminating)"}, n.pods())
	n.release("web")
	assert.Zero(t, drain.Wait(t))
	assert.Empty(t, n.pods())
}

func TestCriticalPodsDoNotWaitForBlockedOnesToTheEnd(t *testing.T) {
	n := newNode(t)
	n.pod("dns", critical, grace(595))
	n.blockedPod("web")
	drain := n.start("drain", "--timeout=600")
	n.untilPodsAre("web")
	assert.False(t, drain.Exited())
}

// kubernetes/kubernetes#64923
func TestDrainSparesAReplacementOfTheSameName(t *testing.T) {
	for where, want := range map[string][]string{"another-node": {"db-0"}, "": {"db-0"}} {
		t.Run("on "+where, func(t *testing.T) {
			n := newNode(t)
			n.pod("db-0")
			var once sync.Once
			n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
				if strings.HasSuffix(r.URL.Path, "/eviction") {
					once.Do(func() {
						n.release("db-0")
						n.pod("db-0", func(pod *corev1.Pod) {
							if pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}; where != "" {
								pod.Spec.NodeName = where
							}
						})
					})
				}
				api.ServeHTTP(w, r)
			})
			n.expect(0, "drain")
			assert.Equal(t, want, n.pods())
		})
	}
}

func TestDrainCatchesLatePodsButChasesNoneThatTolerateTheCordon(t *testing.T) {
	n := newNode(t)
	n.pod("slow", lingers)
	drain := n.start("drain")
	n.untilPodsAre("slow (terminating)")
	n.pod("late")
	n.pod("tolerant", func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists}}
	})
	drain.WaitForLog(t, "/tolerant stays: it arrived after the cordon")
	n.release("slow")
	assert.Zero(t, drain.Wait(t))
	assert.Equal(t, []string{"tolerant"}, n.pods())
}

func TestDrainWaitsForANamespaceThatIsBeingDeleted(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	require.NoError(t, n.CoreV1().Namespaces().Delete(t.Context(), n.name, metav1.DeleteOptions{}))
	n.until("the admission plugin to see it", func() bool {
		_, err := n.CoreV1().ConfigMaps(n.name).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "x"}}, metav1.CreateOptions{DryRun: []string{"All"}})
		return err != nil
	})
	drain := n.start("drain")
	n.untilStatusSays("its namespace is being deleted")
	n.release("web")
	assert.Zero(t, drain.Wait(t))
}

// NVIDIA/k8s-driver-manager#212
func TestAnothersCordonIsNeverLifted(t *testing.T) {
	for name, cordon := range map[string]func(*node){
		"made before ours": func(n *node) {
			n.setCordon(true)
			n.expect(0, "drain")
		},
		"made in place of ours while nothing watched": func(n *node) {
			n.expect(0, "drain")
			n.setCordon(false)
			n.setCordon(true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			cordon(n)
			assert.Contains(t, n.expect(0, "uncordon"), "someone else's cordon")
			assert.True(t, n.cordoned())
			assert.Empty(t, n.object().Labels)
		})
	}
}

func TestAnothersLoadBalancerExclusionStays(t *testing.T) {
	n := newNode(t)
	n.patch(`{"metadata": {"labels": {"` + corev1.LabelNodeExcludeBalancers + `": ""}}}`)
	n.expect(0, "drain")
	n.expect(0, "uncordon")
	assert.Equal(t, map[string]string{corev1.LabelNodeExcludeBalancers: ""}, n.object().Labels)
}

func TestAnUncordonCallsADrainOff(t *testing.T) {
	for name, uncordon := range map[string]func(*node){
		"ours":               func(n *node) { n.expect(0, "uncordon") },
		"an administrator's": func(n *node) { n.setCordon(false) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.blockedPod("web")
			drain := n.start("drain")
			drain.WaitForLog(t, "is blocked")
			uncordon(n)
			assert.Equal(t, 1, drain.Wait(t))
			assert.False(t, n.cordoned())
			assert.Equal(t, []string{"web"}, n.pods())
		})
	}
}

func TestDryRunChangesNothing(t *testing.T) {
	n := newNode(t)
	n.pod("agent", ofDaemonSet)
	n.pod("a-dns", critical)
	n.blockedPod("db")
	n.pod("web")
	n.budget("web", "web", 0)
	before := n.object().ResourceVersion

	out := strings.ReplaceAll(n.expect(0, "drain", "--dry-run"), n.name, "N")
	out = regexp.MustCompile(`remedy: (add a replica).*`).ReplaceAllString(out, "remedy: $1")
	assert.Equal(t, `Would cordon Node N
Would wait for pod N/db (blocked by the disruption budget N/db, which needs 1 healthy pods and has 1 currently)
    remedy: add a replica
Would evict pod N/web
Would evict pod N/a-dns
Would leave pod N/agent (it belongs to a DaemonSet)
`, out)
	assert.Equal(t, []string{"a-dns", "agent", "db", "web"}, n.pods())
	assert.Empty(t, n.getPod("web").Status.Conditions[1:])
	assert.Equal(t, before, n.object().ResourceVersion)
	assert.NoDirExists(t, n.stateDir)
}

func TestDrainSurvivesLostAnswersAndBrokenWatches(t *testing.T) {
	n := newNode(t)
	n.pod("a")
	n.pod("b")
	var seen sync.Map
	n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		_, again := seen.LoadOrStore(r.Method+r.URL.Path+r.URL.Query().Get("watch"), true)
		switch {
		case again || (r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, n.name)):
			api.ServeHTTP(w, r)
		case r.Method != http.MethodGet:
			api.ServeHTTP(httptest.NewRecorder(), r)
			fallthrough
		default:
			panic(http.ErrAbortHandler)
		}
	})
	assert.Contains(t, n.expect(0, "drain"), "2 evicted")
	assert.Empty(t, n.pods())
}

func TestASecondDrainJoinsTheFirstAndOutlivesIt(t *testing.T) {
	n := newNode(t)
	n.blockedPod("web")
	first := n.start("drain")
	first.WaitForLog(t, "is blocked")
	second := n.start("drain")
	second.WaitForLog(t, "already under way")
	first.Signal(syscall.SIGINT)
	assert.Equal(t, 1, first.Wait(t))
	assert.Contains(t, first.Log(), "run this again to go on")
	n.openBudget("web")
	assert.Zero(t, second.Wait(t))
}
