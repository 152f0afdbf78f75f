package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

const (
	// stubborn outlasts any polite signal.
	stubborn = `systemd-run --unit=stubborn --setenv=PATH --property=TimeoutStopSec=1h ` +
		`sh -c 'trap "" TERM HUP; logger -t lab stubborn; exec sleep infinity'`
	// endless is neither stopped nor killed, and keeps the shutdown from its target.
	endless = "systemd-run --unit=endless --setenv=PATH --no-block --service-type=oneshot " +
		"--property=DefaultDependencies=no --property=Before=shutdown.target sleep infinity"
	blocker = "systemd-run --unit=blocker --setenv=PATH systemd-inhibit --what=shutdown --mode=block --who=blocker sleep infinity"
)

func TestPowerOffInPlace(t *testing.T) {
	l := lab.Join(t, "in-place")
	db := lab.Workload{Name: "db", Replicas: 1, Handler: 10}
	l.Deploy(t, db, agent)
	l.Budget(t, "db", 1)
	waitForRecord(t, l)
	waitForReturn(t, l)
	identities := func(t *testing.T) []types.UID {
		uids := []types.UID{l.WaitForReady(t).UID}
		for _, pod := range l.Pods(t, "") {
			uids = append(uids, pod.UID)
		}
		return uids
	}
	before := identities(t)

	// stoppedInPlace waits until the same pods run again, and returns the journal of the shutdown.
	stoppedInPlace := func(t *testing.T) lab.Journal {
		t.Helper()
		journal := l.Node.Journal(t, -1).From(t, lab.Begun)
		waitForReturn(t, l)
		l.WaitForWorkloads(t, db, agent)
		assert.ElementsMatch(t, before, identities(t))
		for _, pod := range []string{`pod: db-\S+`, `pod: agent-\S+`} {
			journal.RequireOrder(t, leaving, `systemd: Stopped kubelet\.service`, pod+` got SIGTERM`, pod+` finished with the network up`,
				`slipway: Stopped 2 pod sandboxes, and removed none`, networkStopped)
		}
		journal.RequireNone(t, `slipway: (Evicted|Deleted|Removing)|disruption budget|`+stopTimedOut)
		assert.Contains(t, l.Node.Run(t, "slipway report"), "Clean")
		return journal
	}

	t.Run("a reboot passes a closed budget, and has the whole time", func(t *testing.T) {
		l.Node.Reboot(t, "systemd-cat -t slipway slipway reboot")
		journal := stoppedInPlace(t)
		journal.RequireOrder(t, `slipway: Rebooting`, leaving+` within 6m\d+s: the machine is shutting down$`)
		journal.RequireNone(t, `hypervisor`)
	})

	t.Run("nothing holds up slipway power-off", func(t *testing.T) {
		l.Node.Run(t, stubborn+" && "+endless+" && "+blocker)
		l.Node.Until(t, "journalctl --boot -t lab | grep stubborn && systemd-inhibit --list --no-pager | grep 'blocker.*block$'")
		l.Node.Run(t, "iptables -I OUTPUT -p tcp --dport 6443 -j DROP")
		l.Node.PowerCycle(t, "systemd-cat -t slipway slipway power-off --within 90s")

		const (
			timer  = `systemd: Started slipway-power-off-\d+\.timer`
			limit  = `systemd: Starting slipway-power-off-\d+\.service`
			killed = `systemd: stubborn\.service: Sent signal SIGKILL`
			forced = `systemd: Started slipway-power-off-\d+\.service`
		)
		journal := stoppedInPlace(t)
		// A process that outlived systemd's units would be waited for again, for 90 s.
		journal.RequireOrder(t, `slipway: Powering off`, timer, `systemd: Stopping stubborn\.service`,
			`slipway: Stopped 2 pod sandboxes`, limit, killed, forced)
		// systemd does not log a unit's action, but nothing else can end a shutdown that never reaches its target.
		journal.RequireNone(t, `systemd: (Stopped endless\.service|Started (shutdown|poweroff)\.target)`)
		journal.RequireNone(t, `slipway: Cordoned|can make the power-off late`)
		assert.Greater(t, journal.Between(t, lab.Begun, limit), 80*time.Second, "the units lost some of their time")
		require.Empty(t, l.Node.Run(t, "systemctl list-units --all --no-legend 'slipway-power-off-*'"))
		l.Node.Journal(t, 0).RequireNone(t, leaving)
	})

	t.Run("a plain power-off fits in the hypervisor's time", func(t *testing.T) {
		l.Node.PowerCycle(t, "systemctl poweroff")
		stoppedInPlace(t).From(t, leaving+` within (2m0s|1m\d+s): the machine is shutting down, and its hypervisor allows 3m0s`)
	})
}
