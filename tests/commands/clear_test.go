package commands

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

// withRuntime makes a recorded Node with a containerd of its own, which runs some pods.
func withRuntime(t *testing.T, pods ...lab.Sandbox) (*node, *lab.Runtime) {
	t.Helper()
	n := newNode(t)
	runtime := lab.StartContainerd(t)
	runtime.RunPods(t, pods...)
	n.socket = runtime.Socket
	n.expect(0, "node record")
	return n, runtime
}

func afterStart(log string) []string {
	var lines []string
	for line := range strings.Lines(log) {
		if line = strings.TrimSpace(line); !strings.HasSuffix(line, "started") && (len(lines) == 0 || lines[len(lines)-1] != line) {
			lines = append(lines, line)
		}
	}
	return lines
}

var (
	webPod    = lab.Sandbox{Name: "web", Grace: 60}
	cniPod    = lab.Sandbox{Name: "cni", Grace: 60, HostNetwork: true}
	staticPod = lab.Sandbox{Name: "apiserver", Grace: 60, HostNetwork: true, Static: true}
)

// Tearing down a pod's network can need the CNI's agent (cri-o/cri-o#4084).
func TestClearGivesGraceAndTakesHostNetworkPodsLast(t *testing.T) {
	n, runtime := withRuntime(t, webPod, cniPod, staticPod)
	assert.Contains(t, n.expect(0, "clear-pods"), "Nothing to clear")
	n.delete()
	assert.Contains(t, n.expect(0, "clear-pods", "--dry-run"), "Would remove 2 pod sandboxes")
	n.expect(0, "clear-pods", "--keep-sandboxes")
	assert.Len(t, runtime.Sandboxes(t), 3)

	assert.Contains(t, n.expect(0, "clear-pods"), "Node "+n.name+" was deleted\nRemoving 2 pod sandboxes\n")
	assert.Equal(t, []string{"apiserver"}, runtime.Sandboxes(t))
	assert.Equal(t, []string{"web got SIGTERM", "web finished", "web lost its network", "cni got SIGTERM", "cni finished"}, afterStart(runtime.Log(t)))
}

// kubernetes-sigs/cri-tools#1687
func TestClearGoesOnPastAFailureAndListsSurvivors(t *testing.T) {
	n, runtime := withRuntime(t, lab.Sandbox{Name: "stuck"}, lab.Sandbox{Name: "deaf", Grace: 2, Deaf: true}, cniPod)
	n.delete()
	out := n.expect(1, "clear-pods")
	assert.Contains(t, out, "the agent is gone")
	assert.Contains(t, out, "left 1 pod sandbox behind (default/stuck)")
	assert.Equal(t, []string{"stuck (stopped)"}, runtime.SandboxesOnceStopped(t))

	runtime.MendCNI(t)
	assert.Contains(t, n.expect(0, "clear-pods"), "All pod sandboxes removed")
	assert.Empty(t, runtime.Sandboxes(t))
}

func TestAShutdownWithoutProofStopsEverythingAndRemovesNothing(t *testing.T) {
	n, runtime := withRuntime(t, webPod, cniPod, staticPod)
	n.delete()
	n.cutOff()
	n.expect(1, "clear-pods", "--shutdown", "--api-patience=1s")
	assert.ElementsMatch(t, []string{"web (stopped)", "cni (stopped)", "apiserver (stopped)"}, runtime.SandboxesOnceStopped(t))
	assert.Equal(t, []string{
		"web got SIGTERM", "web finished", "web lost its network", "cni got SIGTERM", "cni finished", "apiserver got SIGTERM", "apiserver finished",
	}, afterStart(runtime.Log(t)))
}

// projectcalico/calico#8135
func TestOnlyAReplacedNodesSandboxesAreCleared(t *testing.T) {
	for name, clear := range map[string]func(*node, *lab.Runtime){
		"by clear-pods": func(n *node, _ *lab.Runtime) { n.expect(0, "clear-pods") },
		"by the daemon": func(n *node, _ *lab.Runtime) { n.daemon("--shutdown-only").WaitForLog(n.t, "Removed 1 pod sandbox") },
	} {
		t.Run(name, func(t *testing.T) {
			n, runtime := withRuntime(t, lab.Sandbox{Name: "old"})
			n.delete()
			n.register()
			runtime.RunPods(t, lab.Sandbox{Name: "new"})
			clear(n, runtime)
			assert.Equal(t, []string{"new"}, runtime.Sandboxes(t))
			assert.Equal(t, "present", n.verdict(0))
		})
	}
}

func TestCleanUpsAtOnceRemoveEachSandboxOnce(t *testing.T) {
	n, runtime := withRuntime(t, webPod, cniPod)
	n.delete()
	first, second := n.start("clear-pods"), n.start("clear-pods")
	assert.Zero(t, first.Wait(t))
	assert.Zero(t, second.Wait(t))
	assert.Equal(t, 1, strings.Count(first.Log()+second.Log(), "Removing 2 pod sandboxes"))
	assert.Empty(t, runtime.Sandboxes(t))
}

// An administrator can recreate the Node under a running kubelet, so its stop shows nothing about a sandbox's Node.
func TestASandboxListedWithoutAnAnswerIsNotTheOldNodes(t *testing.T) {
	n, runtime := withRuntime(t, lab.Sandbox{Name: "old"})
	n.delete()
	n.register()
	runtime.RunPods(t, lab.Sandbox{Name: "new"})
	working := n.kubeconfig
	n.cutOff()
	n.expect(1, "clear-pods", "--kubelet-stopped")
	n.kubeconfig = working
	n.expect(0, "clear-pods", "--kubelet-stopped")
	assert.Equal(t, []string{"new"}, runtime.Sandboxes(t))
}

func TestASealedListOfSandboxesIsNoProof(t *testing.T) {
	n, runtime := withRuntime(t, lab.Sandbox{Name: "doubtful"})
	path := filepath.Join(n.stateDir, "state.json")
	lab.WriteFile(t, path, []byte(strings.Replace(lab.ReadFile(t, path).Text, `"sandboxes"`, `"sealed": true, "sandboxes"`, 1)))
	n.delete()
	n.register()
	n.expect(0, "clear-pods")
	assert.Equal(t, []string{"doubtful"}, runtime.Sandboxes(t))
	assert.Equal(t, "present", n.verdict(0))
}

func TestClearHasNothingToDoWithoutARecordOrWithoutSandboxes(t *testing.T) {
	n, runtime := withRuntime(t)
	n.cutOff()
	n.expect(0, "clear-pods")
	runtime.RunPods(t, lab.Sandbox{Name: "web"})
	assert.Contains(t, n.expect(0, "clear-pods", "--state-dir", t.TempDir()), "no Node has been recorded")
	assert.Equal(t, []string{"web"}, runtime.Sandboxes(t))
}

// `kubectl replace --force` makes a new Node at once, so its pods stay in the API server.
func TestASandboxStaysWhileTheNewNodeHasItsPod(t *testing.T) {
	for name, clear := range map[string]func(*node){
		"clear-pods": func(n *node) { n.expect(0, "clear-pods") },
		"the daemon": func(n *node) { n.start("scuttle", "--shutdown-only").WaitForLog(n.t, "Removed 1 pod sandbox") },
	} {
		t.Run(name, func(t *testing.T) {
			n, runtime := withRuntime(t)
			runtime.RunPods(t, lab.Sandbox{Name: "live", UID: string(n.pod("live").UID)}, lab.Sandbox{Name: "namesake"})
			n.pod("namesake")
			n.expect(0, "node record")
			n.delete()
			n.register()

			n.refuse(http.StatusInternalServerError, func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/pods") })
			assert.Contains(t, n.expect(1, "clear-pods"), "without knowing which pods")
			assert.Len(t, runtime.Sandboxes(t), 2)

			n.inflict(nil)
			clear(n)
			assert.Equal(t, []string{"live"}, runtime.Sandboxes(t))
		})
	}
}

// RKE2 exits without its etcd or its API server, and its containerd with it.
func TestAShutdownLeavesABundledKubeletItsControlPlane(t *testing.T) {
	n, runtime := withRuntime(t, webPod, staticPod)
	n.expect(0, "clear-pods", "--shutdown", "--bundled", "--control-plane")
	assert.Equal(t, []string{"web got SIGTERM", "web finished", "web lost its network"}, afterStart(runtime.Log(t)))
	assert.Contains(t, runtime.Sandboxes(t), "apiserver")
}

// flannel-io/flannel#1850
func TestAFormerNodesRangeLeavesTheBridgeAndTheLease(t *testing.T) {
	n, _ := withRuntime(t, lab.Sandbox{Name: "web"})
	const lease = "/run/flannel/subnet.env"
	lab.WriteFile(t, lease, []byte("FLANNEL_NETWORK=10.250.0.0/16\nFLANNEL_SUBNET=10.250.1.1/24\n"))
	for _, command := range []string{
		"link add idle0 type bridge", "address add 10.250.1.1/24 dev idle0", "address add fd00:250:1::1/64 dev idle0", "address add 10.250.9.1/24 dev idle0",
		"link add busy0 type bridge", "address add 10.250.1.2/24 dev busy0", "link add port0 master busy0 type veth peer name port1",
	} {
		lab.MustRun(t, "ip", strings.Fields(command)...)
	}
	addresses := func(bridge string) string { return lab.MustRun(t, "ip", "-brief", "address", "show", "dev", bridge) }
	n.patch(`{"spec": {"podCIDR": "10.250.1.0/24", "podCIDRs": ["10.250.1.0/24", "fd00:250:1::/64"]}}`)
	n.expect(0, "node record")
	n.expect(0, "clear-pods")
	n.delete()
	n.expect(0, "clear-pods", "--dry-run")
	assert.Contains(t, addresses("idle0"), "10.250.1.1/24")
	assert.FileExists(t, lease)

	assert.Contains(t, n.expect(0, "clear-pods"), "pods still use 10.250.1.2/24 on busy0")
	assert.Equal(t, []string{"10.250.9.1/24"}, strings.Fields(addresses("idle0"))[2:])
	assert.Contains(t, addresses("busy0"), "10.250.1.2/24")
	assert.NoFileExists(t, lease)
}
