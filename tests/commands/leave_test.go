package commands

import (
	"net/http"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

func TestLeaveDeletesOnlyAnEmptyNodeAndJoinUndoesIt(t *testing.T) {
	n := newNode(t)
	left := filepath.Join(n.stateDir, "left")
	n.blockedPod("db")
	assert.Contains(t, n.expect(1, "leave", "--timeout=3s"), "blocked by the disruption budget")
	assert.True(t, n.cordoned())
	assert.NoFileExists(t, left)
	n.expect(0, "join")
	assert.False(t, n.cordoned())

	n.openBudget("db")
	n.expect(0, "leave")
	assert.Nil(t, n.object())
	assert.FileExists(t, left)
	n.expect(0, "leave")

	join := n.start("join")
	join.WaitForLog(t, "for kubelet to report")
	assert.NoFileExists(t, left)
	n.register()
	assert.Zero(t, join.Wait(t))
}

func TestLeaveKeepsKubeletWhereTheNodeMustStay(t *testing.T) {
	n := newNode(t)
	assert.Contains(t, n.expect(2, "leave", "--control-plane"), "--force")
	assert.False(t, n.cordoned())

	n.kubeconfig = lab.WriteKubeconfig(t, n.Server, n.CA.Cert, n.NodeCredential(t, n.name))
	assert.Contains(t, n.expect(1, "leave"), "manifests/delete-node.yaml")
	assert.NoFileExists(t, filepath.Join(n.stateDir, "left"))
}

func TestLeaveTakesOutANodeThatRegisteredSinceAnInterruptedTry(t *testing.T) {
	n := newNode(t)
	n.blockedPod("db")
	leave := n.start("leave")
	leave.WaitForLog(t, "is blocked")
	leave.Kill()
	n.delete()
	n.register()
	n.openBudget("db")
	n.expect(0, "leave")
	assert.Nil(t, n.object())
}

// At a boot the clean-up gives up after eight tries, so as not to hold kubelet.
func TestTheCleanUpAfterALeaveOutlastsABusyAPIServer(t *testing.T) {
	n, runtime := withRuntime(t, lab.Sandbox{Name: "agent"})
	n.expect(0, "leave")
	var requests atomic.Int64
	n.refuse(http.StatusInternalServerError, func(*http.Request) bool { return requests.Add(1) <= 15 })
	n.expect(0, "clear-pods")
	assert.Empty(t, runtime.Sandboxes(t))
}

func TestTheCleanUpAfterALeaveFailsWhileAFinalizerHoldsTheNode(t *testing.T) {
	n, runtime := withRuntime(t, lab.Sandbox{Name: "agent"})
	n.patch(`{"metadata": {"finalizers": ["example.org/inventory"]}}`)
	n.expect(0, "leave")
	assert.Contains(t, n.expect(1, "clear-pods", "--api-patience=3s"), "example.org/inventory")
	assert.Len(t, runtime.Sandboxes(t), 1)

	n.patch(`{"metadata": {"finalizers": null}}`)
	n.expect(0, "clear-pods")
	assert.Empty(t, runtime.Sandboxes(t))
}

func TestTheCleanUpAfterALeaveFailsWithoutARecord(t *testing.T) {
	n := newNode(t)
	runtime := lab.StartContainerd(t)
	runtime.RunPods(t, lab.Sandbox{Name: "agent"})
	n.socket = runtime.Socket
	doubts["an unverified server"](n)
	n.expect(0, "leave")
	assert.Contains(t, n.expect(1, "clear-pods"), "give the kubeconfig the cluster's CA")
	assert.Len(t, runtime.Sandboxes(t), 1)
}

func TestTheCleanUpAfterALeaveNeedsNoRecordWithoutPods(t *testing.T) {
	n := newNode(t)
	n.socket = lab.StartContainerd(t).Socket
	doubts["an unverified server"](n)
	n.expect(0, "leave")
	n.expect(0, "clear-pods")
}

func TestTheCleanUpAfterALeaveNeedsNoRecordForPodsThatStay(t *testing.T) {
	n := newNode(t)
	runtime := lab.StartContainerd(t)
	runtime.RunPods(t, staticPod)
	n.socket = runtime.Socket
	doubts["an unverified server"](n)
	n.expect(0, "leave")
	n.expect(0, "clear-pods")

	runtime.RunPods(t, cniPod)
	n.expect(0, "clear-pods", "--keep-sandboxes")
	n.expect(1, "clear-pods")
	assert.Len(t, runtime.Sandboxes(t), 2)
}

func TestTheCleanUpAfterALeaveFailsIfTheNodeIsBack(t *testing.T) {
	n, _ := withRuntime(t, lab.Sandbox{Name: "agent"})
	n.expect(0, "leave")
	n.register()
	assert.Contains(t, n.expect(1, "clear-pods"), "there is a Node "+n.name+" again")
}

// k3s and RKE2 reach the API server through a balancer that runs only with their unit.
func TestJoinStartsKubeletBeforeItNeedsTheAPIServer(t *testing.T) {
	n := newNode(t)
	left, working := filepath.Join(n.stateDir, "left"), lab.ReadFile(t, n.kubeconfig).Text
	n.cutOff()
	assert.Contains(t, n.expect(1, "join"), "cannot reach the API server", "it has not left")
	n.kubeconfig = lab.WriteFile(t, filepath.Join(t.TempDir(), "kubeconfig"), []byte(working))
	assert.Contains(t, n.expect(0, "leave", "--bundled"), "join token")

	n.cutOff()
	n.expect(0, "lock return")
	join := n.start("join", "--bundled")
	join.WaitForLog(t, "for kubelet to report")
	assert.NoFileExists(t, left)
	lab.WriteFile(t, n.kubeconfig, []byte(working))
	n.register()
	assert.Zero(t, join.Wait(t))
}
