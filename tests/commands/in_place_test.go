package commands

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

func TestPodsStopInPlaceOnlyIfTheMachineReturns(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.blockedPod("db")
	n.pod("web")
	n.settings(`{"stop-in-place": ["app=db"]}`)
	assert.Regexp(t, `/db .*\n +a reboot stops it in place instead\n`, n.expect(0, "drain", "--dry-run"))

	daemon := n.daemon("--delete=true")
	assert.Zero(t, terminate(t, daemon))
	assert.Equal(t, []string{"db"}, n.pods())
	assert.Contains(t, daemon.Log(), "is kept: deleting it would lose the pods that stop in place")

	n.openBudget("db")
	n.expect(0, "drain")
	assert.Empty(t, n.pods())
}

func TestASingleNodeRebootsWithAllItsPodsInPlace(t *testing.T) {
	t.Parallel()
	n := makeNodeIn(t, lab.StartControlPlane(t, lab.ControlPlaneOptions{}))
	n.StartControllers(t, "disruption")
	n.blockedPod("db")
	assert.Contains(t, n.expect(0, "drain", "--dry-run"), "if no other node takes pods, have a reboot stop pods in place")
	n.applyLockManifest()
	assert.Contains(t, n.expect(0, "drain", "--dry-run"), "Warning: no other node takes pods")
	assert.Contains(t, n.run("doctor").Stdout, "no other node takes pods, so evicted ones have nowhere to go")
	assert.Contains(t, n.tick(1, "--drain-timeout=3s"), "no other node takes pods, so have a reboot stop pods in place")

	other := makeNodeIn(t, n.ControlPlane)
	assert.NotContains(t, n.expect(0, "drain", "--dry-run"), "in place")
	other.patch(`{"spec": {"taints": [{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]}}`)
	assert.Contains(t, n.expect(0, "drain", "--dry-run"), "Warning: no other node takes pods")

	n.pod("web")
	n.tick(0, "--stop-all-in-place")
	assert.Equal(t, []string{"db", "web"}, n.pods())
	assert.FileExists(t, n.stateDir+"/rebooted")
}

func TestAPinnedPodIsToldToStopInPlace(t *testing.T) {
	n := newNode(t)
	n.blockedPod("db", func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: n.name} })
	assert.Contains(t, n.expect(0, "drain", "--dry-run"), "/db can run only here, so have a reboot stop pods in place")
}

func TestAPowerOffEndsADrainAndFitsThePodsIntoItsTime(t *testing.T) {
	n := newNode(t)
	runtime := n.withRuntime()
	runtime.RunPods(t, lab.Sandbox{Name: "deaf", Grace: 3000, Deaf: true}, lab.Sandbox{Name: "cni", HostNetwork: true, Grace: 30})
	n.blockedPod("db")
	n.expect(0, "node record")
	drain := n.startBlocked("drain")

	n.kubeconfig = "/nonexistent"
	n.expect(0, "power-off", "--within=30s", "--power-off-command=touch "+n.stateDir+"/off")
	assert.FileExists(t, n.stateDir+"/off")
	assert.Equal(t, 1, drain.Wait(t))
	assert.Contains(t, drain.Log(), "the machine is being powered off")
	assert.Regexp(t, `Pod default/deaf gets only \d{1,2}s of its grace period`, n.expect(0, "clear-pods", "--shutdown"))
	requireOrder(t, runtime.Log(t), "deaf got SIGTERM", "cni finished")
	assert.Equal(t, "clean", n.json("report")["outcome"], "it needs no API server")
	assert.Equal(t, []string{"db"}, n.pods())
}

func TestAPowerOffThatFailsLeavesTheNextShutdownItsDrain(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	assert.Contains(t, n.expect(1, "power-off", "--power-off-command=false"), "the machine does not power off")
	require.Zero(t, terminate(t, n.daemon("--delete=false")))
	assert.Empty(t, n.pods())
}

func TestAHypervisorsLimitShortensTheDeparture(t *testing.T) {
	for flag, want := range map[string]string{"--platform=gcp": "1m(1.|20)s", "--power-off-limit=3m": "(1m5.|2m0)s", "--power-off-limit=30m": "(9m5.|10m0)s"} {
		t.Run(flag, func(t *testing.T) {
			n := newNode(t)
			daemon := n.daemon(flag, "--metadata-url=http://127.0.0.1:1")
			daemon.Signal(syscall.SIGTERM)
			require.Zero(t, daemon.Wait(t))
			assert.Regexp(t, "is leaving within "+want+": .* its hypervisor allows", daemon.Log())
		})
	}
}

func TestTheDryRunAndDoctorTellOfAHypervisorsLimit(t *testing.T) {
	n := newNode(t)
	n.pod("db", grace(100))
	n.settings(`{"power-off-limit": "2m"}`)
	for _, out := range []string{n.expect(0, "drain", "--dry-run"), n.run("doctor").Stdout} {
		assert.Contains(t, out, "the hypervisor allows a power-off only 2m0s, so its drain gets 1m20s instead of 10m0s")
		assert.Contains(t, out, "has a grace period of 1m40s, but a power-off gives it at most 1m20s")
	}
}

func TestADryRunLinksStorageToAUserThatStopsInPlace(t *testing.T) {
	n := newNode(t)
	claim, _ := n.claim("db")
	n.pod("db", claim)
	n.blockedPod("engine", instanceManager)
	assert.Regexp(t, `a reboot leaves it, since it may serve a volume of pod \S+/db.*\n +remedy: .* --never-evict`,
		n.expect(0, "drain", "--dry-run", "--stop-in-place=app=db"))
}
