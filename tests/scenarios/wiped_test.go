package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestWipedRoot(t *testing.T) {
	l := lab.Join(t, "wiped")
	waitForRecord(t, l)
	requireHealthy(t, l)

	require.True(t, t.Run("a node that has left stays out", func(t *testing.T) {
		l.Node.Run(t, "slipway leave && touch /var/lib/witness")
		l.Node.Reboot(t, "systemctl reboot")
		l.Node.Until(t, "systemctl is-active multi-user.target")
		l.Node.Run(t, "test ! -e /var/lib/witness && test -e /persist/var/lib/slipway/left")
		assert.Equal(t, "inactive", l.Node.Run(t, "systemctl show --value --property=ActiveState kubelet"))
		l.Node.Run(t, "slipway join")
		waitForRecord(t, l)
	}))

	t.Run("without the state, a reboot that brings nothing is not repeated", func(t *testing.T) {
		const timer = "slipway reboot --if-needed"
		l.Node.Install(t, lab.Files{
			"/nix/var/nix/profiles/system/kernel-params": {Text: "never-booted"},
			"/forget": {Text: "Each boot empties /persist.\n"},
		})
		l.Node.Reboot(t, timer)
		waitForSchedulable(t, l)
		lab.Eventually(t, lab.Patience, "the slot's return", func() bool { return !l.HoldsSlot(t, lab.NodeName) })

		boot := l.Node.BootID(t)
		_, err := l.Node.Try(timer)
		assert.ErrorContains(t, err, "the last reboot did not bring it")
		assert.False(t, l.WaitForReady(t).Spec.Unschedulable)
		assert.Equal(t, boot, l.Node.BootID(t))

		findings, _ := examine(t, l)
		assert.Contains(t, strings.Join(findings, "\n"), "warning state: /var/lib/slipway was empty at this boot")
	})
}
