package commands

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

func terminate(t testing.TB, daemon *lab.Process) int {
	t.Helper()
	daemon.Signal(syscall.SIGTERM)
	return daemon.Wait(t)
}

func TestDaemonIsADropInForPoseidonScuttle(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	command := n.command("scuttle")
	command.Args = []string{"slipway", "scuttle", "-platform=none", "-log-level", "debug", "-uncordon", "-drain=true", "-delete", "-state-dir", n.stateDir}
	command.Env = append(os.Environ(), "KUBECONFIG="+n.kubeconfig, "HOSTNAME="+strings.ToUpper(n.name))
	daemon := lab.Start(t, command)
	daemon.WaitForLog(t, "Recorded Node")
	assert.Equal(t, []string{"web"}, n.pods())

	assert.Zero(t, terminate(t, daemon))
	assert.Empty(t, n.pods())
	assert.Nil(t, n.object())
	assert.True(t, strings.HasPrefix(n.expect(0, "node check"), "deleted "))

	events, err := n.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + n.name})
	require.NoError(t, err)
	var reasons []string
	for _, event := range events.Items {
		reasons = append(reasons, event.Reason)
	}
	assert.Equal(t, []string{"DepartureStarted", "Cordoned", "Drained", "NodeDeleted", "DepartureComplete"}, reasons)
}

func TestShutdownOnlyDaemonEvictsNothingWhenItIsStopped(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	assert.Zero(t, terminate(t, n.daemon("--shutdown-only")))
	assert.Equal(t, []string{"web"}, n.pods())
	assert.False(t, n.cordoned())
}

func TestBlockedPodsAreDeletedJustInTimeForTheirGrace(t *testing.T) {
	n := newNode(t)
	n.blockedPod("patient", grace(5))
	n.blockedPod("slow", grace(590), lingers)
	daemon := n.daemon("--drain-timeout=50s")
	daemon.Signal(syscall.SIGTERM)
	n.untilPodsAre("patient", "slow (terminating)")
	slow := n.getPod("slow")
	assert.EqualValues(t, 590, *slow.DeletionGracePeriodSeconds)
	assert.True(t, slices.ContainsFunc(slow.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Status == corev1.ConditionTrue
	}), "its Job must not count a failure")
	assert.True(t, slices.ContainsFunc(slow.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }))

	n.release("slow")
	assert.NotNil(t, n.object())
	n.openBudget("patient")
	assert.Zero(t, daemon.Wait(t))
	assert.Nil(t, n.object())
	assert.Regexp(t, `(?s)Forced: .*Deleted pod \S+/slow, with its grace period \(blocked by`, n.expect(0, "report"))
}

func TestNodeIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(*node)
		flags   []string
		code    int
		says    string
	}{
		"with a control-plane label": {says: "belongs to the control plane", prepare: func(n *node) {
			n.patch(`{"metadata": {"labels": {"node-role.kubernetes.io/etcd": ""}}}`)
		}},
		"on a control-plane machine": {says: "belongs to the control plane", flags: []string{"--control-plane"}},
		"with another's cordon":      {says: "someone else's cordon", prepare: func(n *node) { n.setCordon(true) }},
		"by the policy terminating":  {says: "ready to go", flags: []string{"--delete=terminating"}},
		"while a pod is on it": {code: 1, says: "it still has pod", flags: []string{"--drain=false"}, prepare: func(n *node) {
			n.pod("web")
		}},
		"while a pod outlasts the deadline": {code: 1, says: "the deadline passed", flags: []string{"--drain-timeout=3s"}, prepare: func(n *node) {
			n.pod("web", lingers)
		}},
		"without the right to delete it": {code: 1, says: "manifests/delete-node.yaml", prepare: func(n *node) {
			n.kubeconfig = lab.WriteKubeconfig(n.t, n.Server, n.CA.Cert, n.NodeCredential(n.t, n.name))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			if c.prepare != nil {
				c.prepare(n)
			}
			daemon := n.daemon(c.flags...)
			assert.Equal(t, c.code, terminate(t, daemon))
			assert.Contains(t, daemon.Log(), c.says)
			assert.NotNil(t, n.object())
		})
	}
}

func TestANodeThatReplacesOursInMidDrainIsKept(t *testing.T) {
	n := newNode(t)
	n.pod("web", lingers)
	daemon := n.daemon()
	daemon.Signal(syscall.SIGTERM)
	n.untilPodsAre("web (terminating)")
	n.delete()
	n.register()
	n.release("web")
	assert.Zero(t, daemon.Wait(t))
	assert.Contains(t, daemon.Log(), "it is a new Node")
	assert.NotNil(t, n.object())
}

// kubereboot/kured#955
func TestCordonIsLiftedOnceTheAPIAnswersAndTheNodeIsReadyInThisBoot(t *testing.T) {
	n := newNode(t)
	require.Zero(t, terminate(t, n.daemon("--delete=false")))
	n.patch(`{"status": {"nodeInfo": {"bootID": "the-last-one"}}}`, "status")
	var up, watching atomic.Bool
	n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if !up.Load() {
			panic(http.ErrAbortHandler)
		}
		watching.CompareAndSwap(false, r.URL.Query().Has("watch"))
		api.ServeHTTP(w, r)
	})

	daemon := n.start("scuttle", "--shutdown-only")
	daemon.WaitForLog(t, "Waiting for the API server")
	up.Store(true)
	n.until("the daemon's watch", watching.Load)
	assert.Never(t, func() bool { return strings.Contains(daemon.Log(), "Uncordoned") }, time.Second, 50*time.Millisecond)
	n.patch(`{"status": {"nodeInfo": {"bootID": "`+thisBoot(t)+`"}}}`, "status")
	daemon.WaitForLog(t, "Uncordoned")
	assert.False(t, n.cordoned())
	assert.NotContains(t, n.object().Labels, corev1.LabelNodeExcludeBalancers)
}

func TestDaemonLeavesAnOperatorsDrainAndDropsItsMarkWhenAnotherUncordons(t *testing.T) {
	n := newNode(t)
	n.expect(0, "drain")
	daemon := n.daemon("--shutdown-only")
	assert.Never(t, func() bool { return strings.Contains(daemon.Log(), "Uncordoned") }, time.Second, 50*time.Millisecond)
	n.setCordon(false)
	n.until("the mark to go", func() bool { return !marked(n.object()) })
}

func TestDaemonResumesADepartureAfterACrash(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	n.blockedPod("db")
	daemon := n.daemon()
	daemon.Signal(syscall.SIGTERM)
	n.untilStatusSays("blocked by")
	n.untilPodsAre("db")
	began := n.json("report")["began"]
	daemon.Kill()

	daemon = n.start("scuttle", "--drain-timeout=1h")
	daemon.WaitForLog(t, "Resuming")
	assert.LessOrEqual(t, n.json("status")["secondsLeft"], 600.0)
	n.openBudget("db")
	assert.Zero(t, daemon.Wait(t))
	assert.Nil(t, n.object())
	assert.Equal(t, began, n.json("report")["began"])
}

func TestDaemonGivesUpOnASilentAPIServer(t *testing.T) {
	n := newNode(t)
	var silent atomic.Bool
	n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if silent.Load() {
			<-r.Context().Done()
			return
		}
		api.ServeHTTP(w, r)
	})
	daemon := n.daemon("--api-patience=10s")
	silent.Store(true)
	assert.Equal(t, 1, terminate(t, daemon))
	assert.Contains(t, daemon.Log(), "the API server did not answer")
}

func TestDaemonIsReadyBeforeThereIsAKubeconfig(t *testing.T) {
	n := newNode(t)
	socket, err := net.ListenPacket("unixgram", "@"+n.name)
	require.NoError(t, err)
	defer socket.Close()
	later := filepath.Join(t.TempDir(), "kubeconfig")
	command := n.command("scuttle", "--kubeconfig", later)
	command.Env = append(os.Environ(), "NOTIFY_SOCKET=@"+n.name, "WATCHDOG_USEC=300000")
	daemon := lab.Start(t, command)

	require.NoError(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	for _, want := range []string{"STATUS=Waiting for a shutdown", "READY=1", "WATCHDOG=1"} {
		message := make([]byte, 200)
		size, _, err := socket.ReadFrom(message)
		require.NoError(t, err)
		assert.Equal(t, want, string(message[:size]))
	}
	require.NoError(t, os.Rename(n.kubeconfig, later))
	daemon.WaitForLog(t, "Recorded Node")
}

func TestDaemonKeepsADamagedStateFileAndStillProtectsTheNode(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	lab.WriteFile(t, filepath.Join(n.stateDir, "state.json"), []byte("{half"))
	assert.Zero(t, terminate(t, n.daemon()))
	assert.Empty(t, n.pods())
	kept, err := filepath.Glob(filepath.Join(n.stateDir, "state.json.unreadable-*"))
	require.NoError(t, err)
	require.Len(t, kept, 1)
	assert.Equal(t, "{half", lab.ReadFile(t, kept[0]).Text)
}
