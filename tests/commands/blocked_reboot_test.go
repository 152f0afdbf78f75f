package commands

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

// tick is the timer's command on a node that needs a reboot. The reboot command makes the file that rebooted looks for.
func (n *node) tick(code int, flags ...string) string {
	n.t.Helper()
	root := filepath.Join(filepath.Dir(n.stateDir), "root")
	lab.WriteFile(n.t, filepath.Join(root, "run", "reboot-required"), nil)
	return n.expect(code, "reboot", append([]string{"--if-needed", "--root", root, "--reboot-command=touch " + n.stateDir + "/rebooted"}, flags...)...)
}

func (n *node) requireUntouched(before *corev1.Node) {
	n.t.Helper()
	require.Equal(n.t, before.ResourceVersion, n.object().ResourceVersion)
	require.False(n.t, n.holdsSlot())
	require.NoFileExists(n.t, n.stateDir+"/rebooted")
}

// kubereboot/kured#792
func TestABlockedRebootEmptiesTheNodeOnlyOnce(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.blockedPod("backup")
	n.pod("web-1")
	assert.Contains(t, n.tick(1, "--drain-timeout=12s"), "backed out of the reboot")
	assert.Equal(t, []string{"backup"}, n.pods())

	n.pod("web-2")
	before := n.object()
	assert.Regexp(t, "is not tried again for .* disruption budget", n.tick(1))
	n.requireUntouched(before)
	assert.Contains(t, n.expect(0, "status"), "A reboot has backed out")

	assert.Regexp(t, "no other pod was evicted.* run 'slipway drain' first", n.expect(1, "reboot", "--drain-timeout=8s", "--reboot-command=true"))
	assert.Equal(t, []string{"backup", "web-2"}, n.pods())
	assert.False(t, n.cordoned())

	n.openBudget("backup")
	n.until("the budget to open", func() bool { return !strings.Contains(n.expect(0, "drain", "--dry-run"), "Would wait") })
	n.tick(0)
	assert.Empty(t, n.pods())
	assert.FileExists(t, n.stateDir+"/rebooted")
}

func TestBlockersThatADryRunCannotMoveStillYield(t *testing.T) {
	for name, yields := range map[string]func(n *node, asked *atomic.Int64) bool{
		"to the cordon":            func(n *node, _ *atomic.Int64) bool { return n.cordoned() },
		"to a real eviction":       func(_ *node, asked *atomic.Int64) bool { return asked.Load() > 1 },
		"to the other pods' going": func(n *node, _ *atomic.Int64) bool { return len(n.pods()) == 1 },
	} {
		t.Run(name, func(t *testing.T) {
			n := ownFleet(t, 1)[0]
			n.pod("db")
			n.pod("web")
			var asked atomic.Int64
			n.admit("pods/eviction", admissionregistrationv1.Create, func(request *admissionv1.AdmissionRequest) bool {
				if request.Name == "db" && !*request.DryRun {
					asked.Add(1)
				}
				return request.Name != "db" || yields(n, &asked)
			})
			n.until("the webhook", func() bool { return strings.Contains(n.expect(0, "drain", "--dry-run"), "Would wait") })
			assert.Regexp(t, `Would wait for pod \S+/db .*"mover.lab.test" denied`, n.expect(0, "drain", "--dry-run"))
			out := n.tick(0)
			assert.Empty(t, n.pods())
			if name == "to a real eviction" {
				assert.Regexp(t, `(?s)Evicted pod \S+/db.*Evicted pod \S+/web`, out)
			}
		})
	}
}

func annotated(key, value string) podOption {
	return func(pod *corev1.Pod) { pod.Annotations = map[string]string{key: value} }
}

func TestWorkPostponesARebootBeforeAnythingIsTouched(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.pod("backup")
	n.pod("training", annotated("karpenter.sh/do-not-disrupt", "true"))
	n.pod("agent", ofDaemonSet, annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))
	before := n.object()

	out := n.tick(0, "--postpone-for=app=backup", "--postpone-limit=3d")
	assert.Contains(t, out, "The reboot waits: work on the node postpones it, for at most 3 days more: pod "+n.name+"/backup (it matches the selector app=backup)")
	assert.NotContains(t, out, "training")
	assert.Contains(t, n.expect(0, "status"), "A reboot is postponed")
	out = n.expect(1, "reboot", "--postpone-for-annotated", "--reboot-command=true")
	assert.Regexp(t, "training .it is marked karpenter.sh/do-not-disrupt.: .* --ignore-work", out)
	assert.NotContains(t, out, "agent")
	assert.Regexp(t, `training\n +it postpones a reboot for up to 7 days.*\n +remedy`, n.expect(0, "drain", "--dry-run", "--postpone-for-annotated"))
	n.requireUntouched(before)

	assert.NotContains(t, n.expect(0, "drain", "--dry-run", "--postpone-for=app=backup", "--postpone-limit=1ms"), "postpones")
	assert.Equal(t, 1, strings.Count(n.tick(0, "--postpone-for=app=backup", "--postpone-limit=1ms"), "Going on in spite of pod"))
	assert.Equal(t, []string{"agent"}, n.pods())
}

func TestWorkThatBeginsInTheWaitForASlotPostponesItToo(t *testing.T) {
	fleet := ownFleet(t, 2)
	n := fleet[0]
	fleet[1].expect(0, "lock take")
	reboot := n.start("reboot", "--postpone-for=app=backup", "--reboot-command=true")
	reboot.WaitForLog(t, "for a slot")
	n.pod("backup")
	before := n.object()
	fleet[1].expect(0, "lock release")
	assert.Equal(t, 1, reboot.Wait(t))
	n.requireUntouched(before)
	n.expect(0, "reboot", "--postpone-for=app=backup", "--ignore-work", "--reboot-command=true")
}

// rancher/system-upgrade-controller#88
func TestAWedgedPodFailsADrainButKeepsNoNodeFromRebooting(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.pod("wedged", lingers, grace(1))
	n.pod("dns", critical)
	assert.Contains(t, n.expect(1, "leave", "--stuck-after=2s"), "/wedged (it is stuck terminating")
	assert.Equal(t, []string{"wedged (terminating)"}, n.pods())
	assert.NotNil(t, n.object())
	n.expect(0, "join")

	assert.Regexp(t, `Would leave pod \S+/wedged .*\n.*\n +remedy: a reboot`, n.expect(0, "drain", "--dry-run", "--stuck-after=2s"))
	assert.Contains(t, n.tick(0, "--stuck-after=2s"), "Going on, although")
	assert.FileExists(t, n.stateDir+"/rebooted")
}

func TestBadSelectorsAndTimesTouchNothing(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.pod("web")
	before := n.object()
	for _, flag := range []string{
		"--postpone-for=a b c", "--postpone-for=", "--postpone-for=Not A Namespace:", "--stop-in-place=in (", "--postpone-limit=0", "--postpone-limit=31d",
		"--postpone-limit=NaNd", "--stuck-after=-1s", "--stuck-after=soon", "--drain-delay=-5", "--drain-delay=10m", "--stop-in-place=true",
	} {
		n.tick(2, flag)
		n.expect(2, "drain", flag)
	}
	n.expect(2, "scuttle", "--power-off-limit=1s")
	n.expect(2, "power-off", "--within=5s", "--power-off-command=true")
	n.requireUntouched(before)
	assert.Equal(t, []string{"web"}, n.pods())
}
