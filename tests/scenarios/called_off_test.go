package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

const (
	inhibiting      = "systemd-inhibit --list --no-pager | grep slipway"
	blockedByBudget = "slipway status | grep 'blocked by the disruption budget'"
	slotReturned    = `slipway: Gave back the slot`
)

// single is a pod that a budget of one blocks.
var single = lab.Workload{Name: "web", Replicas: 1}

// waitForReturn waits until the node is uncordoned and has no slot, and the next shutdown would wait for it.
func waitForReturn(t *testing.T, l *lab.Lab) {
	t.Helper()
	waitForSchedulable(t, l)
	lab.Eventually(t, lab.Patience, "the slot's return", func() bool { return !l.HoldsSlot(t, lab.NodeName) })
	l.Node.Until(t, inhibiting)
}

func requireAway(t *testing.T, l *lab.Lab) {
	t.Helper()
	require.True(t, l.WaitForReady(t).Spec.Unschedulable, "the node has no cordon")
	require.True(t, l.HoldsSlot(t, lab.NodeName), "the node has no slot")
}

// stage runs a subtest that the next ones depend on, and shows the journal if it fails.
func stage(t *testing.T, l *lab.Lab, name string, test func(*testing.T)) {
	t.Helper()
	if !t.Run(name, test) {
		log, _ := l.Node.Try("journalctl --boot -t slipway -t systemd-logind -t lab -t pod --no-hostname; slipway status; slipway report")
		t.Fatalf("the node says:\n%s", log)
	}
}

func TestShutdownCalledOff(t *testing.T) {
	l := lab.Join(t, "keeper")
	l.Deploy(t, single)
	l.Budget(t, "web", 1)
	boot := l.Node.BootID(t)
	l.Node.Run(t, `systemd-run --unit=lab-signals "$(command -v busctl)" monitor --json=short --match=member=PrepareForShutdown`)

	stage(t, l, "in mid-drain", func(t *testing.T) {
		pod := l.Pods(t, "app=web")[0]
		l.Node.Begin(t, "systemctl reboot")
		l.Node.Until(t, blockedByBudget)
		requireAway(t, l)

		l.Node.Run(t, "shutdown -c")
		waitForReturn(t, l)
		assert.Contains(t, l.Node.Run(t, "slipway report"), "Called off")
		t.Log("logind's signals:\n" + l.Node.Run(t, "journalctl --output=cat _SYSTEMD_UNIT=lab-signals.service"))

		// A drain that went on would now get its pod.
		l.Kubectl(t, "delete", "poddisruptionbudget", "web")
		time.Sleep(10 * time.Second)
		after := l.Pods(t, "app=web")
		require.Len(t, after, 1)
		assert.Equal(t, pod.UID, after[0].UID)
		assert.True(t, lab.IsReady(after[0]))
		l.Node.Journal(t, 0).RequireNone(t, `got SIGTERM|slipway: (Evicted|Deleted) pod`)
	})

	stage(t, l, "after slipway reboot has drained, while another program delays it", func(t *testing.T) {
		l.Node.Run(t, `systemd-run --unit=lab-delay "$(command -v systemd-inhibit)" --who=other --what=shutdown --mode=delay "$(command -v sleep)" 1d`)
		l.Node.Until(t, "systemd-inhibit --list --no-pager | grep ^other")
		l.Node.Run(t, newKernel)
		l.Node.Run(t, "systemctl start slipway-reboot")
		l.Node.Until(t, "systemctl show --property=StatusText scuttle | grep 'Ready for the machine to go' && ! "+inhibiting)
		requireAway(t, l)

		l.Node.Run(t, "shutdown -c")
		waitForReturn(t, l)
		l.Node.Run(t, "systemctl stop lab-delay")
		l.WaitForWorkloads(t, single)
		require.Equal(t, boot, l.Node.BootID(t))
	})

	stage(t, l, "the next reboot still drains", func(t *testing.T) {
		pod := l.Pods(t, "app=web")[0].Name
		l.Node.Run(t, "logger -t lab for real")
		l.Node.Reboot(t, "systemctl reboot")
		l.Node.Journal(t, -1).From(t, "lab: for real").RequireOrder(t, leaving, `slipway: Cordoned Node worker-1`,
			`pod: `+pod+` finished with the network up`, `slipway: Drained Node worker-1: 1 evicted`, `systemd: Stopping scuttle\.service`)
		waitForReturn(t, l)
		l.Node.Until(t, "slipway report | grep Clean")
	})
}
