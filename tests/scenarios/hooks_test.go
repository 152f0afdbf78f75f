package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// hookText is what the last hook of tests/nix/hosts/hooked.nix writes.
const hookText = `100% %n %% $HOME ${HOME} $$ "a" 'b' \n \\ ; # é: <&> \`

func TestHooks(t *testing.T) {
	l := lab.Join(t, "hooked")
	l.Deploy(t, single)
	requireDeparture := func(t *testing.T, journal lab.Journal, trigger string) {
		t.Helper()
		ran := func(name string) string { return "lab: ran " + name + " for " + trigger + " on worker-1$" }
		journal.RequireOrder(t, ran("first"), ran("second"), `slipway: Cordoned`, `pod: web-\S+ finished`, ran("third"))
		require.Len(t, journal.Matching(`lab: ran`), 3)
		assert.Equal(t, hookText, l.Node.Run(t, "cat /var/lib/hook-text && rm /var/lib/hook-text"))
	}
	requireUndone := func(t *testing.T, journal lab.Journal) {
		t.Helper()
		journal.RequireOrder(t, `lab: undid third`, `slipway: Uncordoned`, `lab: undid second`, `lab: undid first`)
		require.Len(t, journal.Matching(`lab: undid`), 3)
	}

	stage(t, l, "a reboot whose unit is stopped undoes the hooks that it ran", func(t *testing.T) {
		l.Budget(t, "web", 1)
		l.Node.Run(t, newKernel)
		l.Node.Run(t, "systemctl start slipway-reboot")
		l.Node.Until(t, blockedByBudget)
		l.Node.Run(t, "systemctl stop slipway-reboot")
		waitForReturn(t, l)
		journal := l.Node.Journal(t, 0)
		journal.RequireOrder(t, `lab: ran first for reboot`, `lab: ran second for reboot`, `slipway: Cordoned`,
			`slipway: Uncordoned`, `lab: undid second`, `lab: undid first`)
		require.Len(t, journal.Matching(`lab: (ran|undid)`), 4)
		journal.RequireNone(t, stopTimedOut)
		l.Kubectl(t, "delete", "poddisruptionbudget", "web")
	})

	stage(t, l, "a command takes them from flags.json", func(t *testing.T) {
		// The command prints its result last. Only its debug log has the moment of the uncordon.
		l.Node.Run(t, "logger -t lab by hand && systemd-cat -t slipway slipway drain && systemd-cat -t slipway slipway uncordon --log-level=debug")
		waitForReturn(t, l)
		l.Node.Until(t, "journalctl --boot -t lab --lines=1 | grep 'undid first'")
		journal := l.Node.Journal(t, 0).From(t, "lab: by hand")
		requireDeparture(t, journal, "drain")
		requireUndone(t, journal)
		l.WaitForWorkloads(t, single)
	})

	stage(t, l, "a shutdown runs each once", func(t *testing.T) {
		l.Node.Reboot(t, "systemctl reboot")
		journal := l.Node.Journal(t, -1).From(t, lab.Begun)
		requireDeparture(t, journal, "shutdown")
		journal.RequireNone(t, `lab: undid|`+stopTimedOut)
	})

	stage(t, l, "a check that fails holds the cordon and the slot", func(t *testing.T) {
		const problem = "exit status 1: pool is 100% DEGRADED"
		l.Node.Until(t, "slipway lock status | grep 'It is kept, because the uncordon check .*"+problem+"'")
		assert.Regexp(t, "(?s)Not healthy.*"+problem, l.Node.Run(t, "slipway report"))
		lab.Eventually(t, lab.Patience, "the Event", func() bool {
			return strings.Contains(l.Kubectl(t, "get", "events", "--all-namespaces", "--field-selector=reason=ReturnBlocked"), problem)
		})
		requireAway(t, l)
		l.Node.Journal(t, 0).RequireNone(t, `lab: undid (first|second)`)
	})

	stage(t, l, "once it passes, they are undone in reverse", func(t *testing.T) {
		l.Node.Run(t, "touch /run/healthy")
		waitForReturn(t, l)
		l.Node.Until(t, "journalctl --boot -u slipway-return | grep 'Gave back the slot'")
		journal := l.Node.Journal(t, 0)
		requireUndone(t, journal)
		journal.RequireOrder(t, `lab: undid first`, slotReturned)
		journal.RequireNone(t, `lab: ran`)
		assert.Contains(t, l.Node.Run(t, "slipway report"), "Clean")
	})
}
