package scenarios

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// requireUndisturbed checks that this boot has evicted, signalled and cleared nothing.
func requireUndisturbed(t *testing.T, l *lab.Lab, running []string) {
	t.Helper()
	l.Node.Journal(t, 0).RequireNone(t, `got SIGTERM|slipway: (Node worker-1 is leaving|Cordoned|Evicted|Deleted|Removing|Stopping \d)`)
	require.ElementsMatch(t, running, sandboxes(t, l, "--state ready"))
	require.False(t, l.WaitForReady(t).Spec.Unschedulable)
}

func TestRestarts(t *testing.T) {
	l := lab.Join(t, "worker")
	l.Deploy(t, web, agent)
	waitForRecord(t, l)
	old := sandboxes(t, l, "")

	t.Run("evict and clear nothing", func(t *testing.T) {
		for _, unit := range []string{"scuttle", "kubelet", "containerd"} {
			l.Node.Run(t, "systemctl restart "+unit)
			killed := l.Node.Run(t, "systemctl show --value --property=MainPID "+unit)
			l.Node.Run(t, "kill -KILL "+killed)
			l.Node.Until(t, "systemctl is-active "+unit+" && systemctl show --value --property=MainPID "+unit+" | grep -vx "+killed)
		}
		l.Node.Run(t, "systemctl stop scuttle kubelet containerd && systemctl start multi-user.target")
		l.Node.Until(t, "systemctl is-active scuttle-clear-pods && systemd-inhibit --list --no-pager | grep slipway")
		requireUndisturbed(t, l, old)
	})

	// Their addresses are from the old Node's range (projectcalico/calico#8135).
	t.Run("after an administrator deleted the Node, clear its sandboxes and keep new ones", func(t *testing.T) {
		// A kubelet that is still starting would register the Node again.
		l.Node.Until(t, "journalctl --boot _PID=$(systemctl show --value --property=MainPID kubelet) | grep 'Successfully registered node'")
		before := l.WaitForReady(t)
		l.Kubectl(t, "delete", "node", lab.NodeName)
		l.Node.Until(t, "journalctl --boot -t slipway | grep 'restart kubelet to rejoin'")
		assert.ElementsMatch(t, old, sandboxes(t, l, "--state ready"))

		l.Node.Run(t, "systemctl restart kubelet")
		l.Node.Journal(t, 0).RequireOrder(t, `slipway: Node worker-1 was deleted`, `slipway: Removing 3 pod sandboxes`,
			`pod: \S+ finished with the network up`, `slipway: All pod sandboxes removed`)
		require.NotEqual(t, before.UID, l.WaitForReady(t).UID)
		lab.Eventually(t, lab.Patience, "three new sandboxes", func() bool { return len(sandboxes(t, l, "--state ready")) == 3 })
		waitForRecord(t, l)
		fresh := sandboxes(t, l, "--state ready")
		assert.False(t, slices.ContainsFunc(fresh, func(id string) bool { return slices.Contains(old, id) }))

		l.Node.Run(t, "systemctl restart kubelet scuttle")
		assert.ElementsMatch(t, fresh, sandboxes(t, l, "--state ready"))
	})
}
