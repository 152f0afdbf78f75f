package commands

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

func TestARollTakesAnyNewGenerationInOrder(t *testing.T) {
	r := newRig(t, workloadControllers)
	for range 5 {
		r.add("--lock-slots=2")
	}
	controlPlane := r.add("--control-plane")
	r.settle()
	assert.Contains(t, r.fleet(0, "roll"), "No node needs a reboot")
	controlPlane.setCordon(true)
	pods := r.playKubelets(0, 0)
	pods.create("web", 20)
	before := pods.untilExactly(20)

	r.deploy("second")
	r.untilStatusSays("6 outdated")
	assert.Regexp(t, `(?s)^The control planes, one at a time:\n  `+controlPlane.name+`: from 1 \(first\) to 2 \(second\), since the system has a new generation\n`+
		`The canary, alone:\n  \S+: .*Then, in the group default, 2 at a time:`, r.fleet(0, "roll", "--dry-run"))
	r.requireNothingLeft()
	assert.Equal(t, "first", controlPlane.booted())

	assert.Contains(t, r.fleet(0, "roll"), "Every node runs its next system and is healthy: 6 rebooted")
	for _, m := range r.machines {
		assert.Equal(t, "second", m.booted())
		assert.Equal(t, 2, m.bootCount())
		assert.False(t, m.boots[1].Before(controlPlane.boots[1]))
		assert.Equal(t, m == controlPlane, m.cordoned(), "only an administrator's cordon stays")
		// The roll follows the slot, and the daemon writes the conditions just after that is given back.
		lab.Eventually(t, time.Minute, "only Ready is left of the conditions", func() bool { return len(m.object().Status.Conditions) == 1 })
	}
	r.requireNothingLeft()
	assert.LessOrEqual(t, pods.untilExactly(20)-before, 24, "only the canary's pods move twice")

	var status struct {
		Nodes []struct{ Name, State string }
	}
	require.NoError(t, json.Unmarshal([]byte(r.fleet(0, "status", "--output=json", "-l", "kubernetes.io/hostname="+controlPlane.name)), &status))
	assert.Equal(t, []struct{ Name, State string }{{controlPlane.name, "current"}}, status.Nodes)
}

func TestARollRefusesWhatCouldNotSucceed(t *testing.T) {
	r := newRig(t, "disruption")
	first, deaf := r.add(), r.build()
	deaf.programs = func() []*exec.Cmd {
		return []*exec.Cmd{deaf.command("scuttle", "--shutdown-only", "--root", deaf.root)}
	}
	deaf.boot()
	r.settle()
	ignore := func(n *node) { r.Kubectl(t, "label", "node", n.name, "slipway/ignore=true") }

	mute := makeNodeIn(t, r.ControlPlane)
	r.deploy("second")
	r.untilStatusSays("2 outdated, 1 unknown")
	assert.Regexp(t, mute.name+` +unknown +\? +\? .*no Slipway, or one too old`, r.fleet(0, "status"))
	out := r.fleet(2, "roll")
	assert.Contains(t, out, "the running system of "+deaf.name+" takes no request to reboot")
	assert.Contains(t, out, "no status comes from "+mute.name)
	assert.Contains(t, r.fleet(2, "roll", "--selector", "no=such"), "no Node is selected")
	assert.Contains(t, r.fleet(2, "roll", "--selector", "=="), "write one like pool=gpu")
	assert.Contains(t, r.fleet(2, "status", "--context", "other"), "other")
	ignore(deaf.node)

	mute.setReady("Unknown")
	r.Kubectl(t, "taint", "node", first.name, "slipway/awaiting-reboot=earlier:PreferNoSchedule")
	assert.Contains(t, r.fleet(1, "roll"), "has no slot to spare while "+mute.name+" is not Ready")
	assert.Empty(t, first.object().Spec.Taints, "even a roll that cannot begin removes those of an earlier one")
	ignore(mute)

	first.deploy("newer", "1.99.0")
	r.untilStatusSays("a new kubelet")
	assert.Contains(t, r.fleet(2, "roll"), "its next kubelet, 1.99.0, is newer than the API server")
	assert.Contains(t, first.expect(1, "reboot", "--root", first.root, "--if-needed", "--lock-timeout=1s"), "upgrade the control planes first")
	first.deploy("third", "1.34.9")

	r.fleet(0, "pause", "--reason", "release \x1b[31mweek")
	r.untilStatusSays("Reboots are paused: release [31mweek")
	assert.Contains(t, r.fleet(1, "roll"), "run 'slipway-fleet resume' first")
	assert.Equal(t, 1, first.bootCount())
	r.fleet(0, "resume")
	assert.Contains(t, r.fleet(0, "roll"), "1 rebooted, and ")
	r.requireNothingLeft()
}

func TestARollThatIsInterruptedStrandsNothing(t *testing.T) {
	r := newRig(t, "disruption")
	machines := []*computer{r.add("--drain-timeout=1m"), r.add("--drain-timeout=1m"), r.add("--drain-timeout=1m")}
	slices.SortFunc(machines, func(a, b *computer) int { return strings.Compare(a.name, b.name) })
	r.settle()
	r.deploy("second")

	for i, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		m := machines[i]
		m.pod("slow", lingers)
		roll := r.startFleet("roll")
		roll.WaitForLog(t, m.name+" is draining: pod")
		m.until("the conditions", func() bool { return slices.Contains(m.conditions(), "DrainInProgress") })
		assert.ElementsMatch(t, []string{"Ready", "MaintenanceInProgress", "DrainInProgress"}, m.conditions())
		assert.Equal(t, "slipway/awaiting-reboot", machines[2].object().Spec.Taints[0].Key)
		m.until("its own taint to go", func() bool { return len(m.object().Spec.Taints) == 0 })
		if roll.Signal(signal); signal == syscall.SIGINT {
			assert.Equal(t, 1, roll.Wait(t))
			assert.Contains(t, roll.Log(), "The reboot of "+m.name+" has begun, and goes on without this command")
			r.requireNothingLeft()
		}
		m.until("the roll's taints to go", func() bool { return len(machines[2].object().Spec.Taints) == 0 })
		m.release("slow")
		r.untilStatusSays(fmt.Sprintf("%d current, %d outdated", i+1, 2-i))
		assert.False(t, m.cordoned() || m.holdsSlot())
		assert.Equal(t, 1, machines[2].bootCount(), "nothing more begins")
	}
	assert.Contains(t, r.fleet(0, "roll"), "1 rebooted")
	r.requireNothingLeft()
}

func (n *node) conditions() (kinds []string) {
	for _, condition := range n.object().Status.Conditions {
		kinds = append(kinds, string(condition.Type))
	}
	return kinds
}

func TestANodeRollsBackOnceAndPausesTheFleet(t *testing.T) {
	r := newRig(t, "disruption")
	machines := []*computer{r.add(), r.add()}
	slices.SortFunc(machines, func(a, b *computer) int { return strings.Compare(a.name, b.name) })
	for _, m := range machines {
		others := m.programs
		m.programs = func() []*exec.Cmd {
			within := map[bool]string{false: "--within=1h", true: "--within=5s"}[strings.HasPrefix(m.booted(), "broken")]
			return append(others(), m.command("rollback watch", within, "--root", m.root, "--reboot-command", m.press("reboot")))
		}
		m.powerCut()
		m.boot()
		m.until("a healthy system", func() bool {
			_, err := os.Stat(m.path("nix/var/nix/gcroots/slipway-healthy-system"))
			return err == nil
		})
	}
	canary, other := machines[0], machines[1]
	r.settle()
	r.deploy("broken")

	assert.Regexp(t, "the roll stopped at Node "+canary.name+": it was rolled back, since the system 2 .broken. was not healthy", r.fleet(1, "roll"))
	r.untilStatusSays("1 outdated, 1 rolled-back\nReboots are paused: Node " + canary.name + " has given up")
	assert.Equal(t, "first", canary.booted())
	assert.Equal(t, "first boot\n", lab.ReadFile(t, canary.path("installed")).Text)
	assert.False(t, canary.cordoned() || canary.holdsSlot())
	assert.Equal(t, 2, other.bootCount())
	assert.Contains(t, canary.expect(0, "status"), "The node was rolled back")

	r.fleet(0, "resume")
	assert.Contains(t, r.fleet(2, "roll"), "deploy a mended system")
	other.deploy("first", "1.34.3")
	r.fleet(0, "resume", "--reverted")
	assert.Contains(t, r.fleet(0, "roll"), "No node needs a reboot")
	canary.deploy("broken", "1.34.3")
	lab.WriteFile(t, canary.path("run/reboot-required"), nil)
	assert.Contains(t, canary.expect(1, "reboot", "--if-needed", "--root", canary.root), "the next system was rolled back")
	r.deploy("mended")
	r.untilStatusSays("2 outdated")
	assert.Contains(t, r.fleet(0, "roll"), "2 rebooted")

	canary.until("a healthy system", func() bool { return canary.system("nix/var/nix/gcroots/slipway-healthy-system") == "mended" })
	lab.WriteFile(t, canary.path("store/mended/bin/switch-to-configuration"), []byte("#!/bin/sh\necho no room in /boot; false\n"))
	r.deploy("broken-again")
	assert.Regexp(t, "is not rolled back, since .* no room in /boot", r.fleet(1, "roll"))
	assert.Equal(t, "broken-again", canary.booted())
}

func TestSurgeKeepsAReadyPodOfWhatCanRunTwice(t *testing.T) {
	r := newRig(t, workloadControllers+",persistentvolume-binder")
	for range 4 {
		r.add("--lock-slots=2")
	}
	r.settle()
	pods := r.playKubelets(time.Second, 0)
	lab.WriteFile(t, r.machines[0].path("volume.yaml"), []byte(`
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], nfs: {server: none, path: /}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`))
	r.Kubectl(t, "apply", "-f", r.machines[0].path("volume.yaml"))
	for i := range 4 {
		pods.create(fmt.Sprint("single", i), 1)
	}
	pods.create("huddled", 2, func(spec *appsv1.DeploymentSpec) {
		spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: corev1.NodeSelectorTerm{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{r.machines[2].name}}},
			}}},
		}}
	})
	pods.create("recreated", 1, func(spec *appsv1.DeploymentSpec) { spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType })
	pods.create("pinned", 1, func(spec *appsv1.DeploymentSpec) {
		spec.Template.Spec.NodeSelector = map[string]string{corev1.LabelHostname: r.machines[1].name}
	})
	pods.create("stateful", 1, func(spec *appsv1.DeploymentSpec) {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}
		spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	})
	pods.create("inline", 1, func(spec *appsv1.DeploymentSpec) {
		disk := &corev1.ISCSIVolumeSource{TargetPortal: "192.0.2.1", IQN: "iqn.2001-04.org.example:data"}
		spec.Template.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{ISCSI: disk}}}
	})
	r.Kubectl(t, "create", "poddisruptionbudget", "single0", "--selector=app=single0", "--min-available=1")
	pods.untilExactly(10)
	specs := func() string {
		return r.Kubectl(t, "get", "deployments,replicasets", "--output=jsonpath={range .items[*]}{.metadata.name} {.metadata.generation} {end}")
	}
	before := specs()

	r.deploy("second")
	r.untilStatusSays("4 outdated")
	out := r.fleet(0, "roll", "--surge", "--dry-run")
	for _, line := range []string{"default/single0 would start a pod elsewhere", "its strategy is Recreate", "no other node may run it", "its volume data is ReadWriteOnce"} {
		assert.Contains(t, out, line)
	}
	r.fleet(0, "roll", "--surge")
	pods.untilExactly(10)
	assert.ElementsMatch(t, []string{"recreated", "pinned", "stateful", "inline"}, slices.Collect(maps.Keys(pods.downtime())))
	assert.Equal(t, before, specs(), "nothing has drifted")
	assert.Empty(t, r.Kubectl(t, "get", "jobs", "--output=name"))
}

func TestASurgeThatFailsOrIsKilledLeavesNoPod(t *testing.T) {
	r := newRig(t, workloadControllers)
	r.add()
	r.add()
	r.settle()
	pods := r.playKubelets(0, 0)
	pods.create("once", 1, func(spec *appsv1.DeploymentSpec) { spec.Template.Spec.Containers[0].Image = "bad" })
	pods.untilExactly(1)
	r.deploy("second")

	assert.Contains(t, r.fleet(1, "roll", "--surge", "--surge-timeout=2s"), "Deployment default/once cannot start a second pod: it was not ready within 2s")
	pods.untilExactly(1)
	r.requireNothingLeft()

	roll := r.startFleet("roll", "--surge", "--surge-timeout=5s")
	roll.WaitForLog(t, "Starting pod")
	roll.Kill()
	pods.untilExactly(1)
	assert.Empty(t, r.Kubectl(t, "get", "jobs", "--output=name"))
	assert.Empty(t, pods.downtime())
}

func TestARollStaysWithItsClusterWhenTheContextIsSwitched(t *testing.T) {
	r := newRig(t, "disruption")
	machines := []*computer{r.add("--drain-timeout=1m"), r.add("--drain-timeout=1m")}
	slices.SortFunc(machines, func(a, b *computer) int { return strings.Compare(a.name, b.name) })
	r.settle()
	r.deploy("second")
	machines[0].pod("slow", lingers)
	kubeconfig := lab.WriteFile(t, machines[0].path("desk.kubeconfig"), []byte(lab.ReadFile(t, r.Kubeconfig).Text))
	roll := r.startFleet("roll", "--kubeconfig", kubeconfig)
	roll.WaitForLog(t, machines[0].name+" is draining: pod")
	require.NotEmpty(t, machines[1].object().Spec.Taints)

	lab.MustRun(t, "kubectl", "--kubeconfig", kubeconfig, "config", "set-context", "elsewhere", "--cluster=none")
	lab.MustRun(t, "kubectl", "--kubeconfig", kubeconfig, "config", "use-context", "elsewhere")
	roll.Signal(syscall.SIGKILL)
	machines[1].until("the roll's taint to go", func() bool { return len(machines[1].object().Spec.Taints) == 0 })
}
