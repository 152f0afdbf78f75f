package commands

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnAbandonedLeaveShapesNoLaterCommand(t *testing.T) {
	t.Parallel()
	for how, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "interrupted": syscall.SIGINT, "suspended": syscall.SIGSTOP} {
		for _, command := range []string{"drain", "reboot"} {
			t.Run(how+" before "+command, func(t *testing.T) {
				n := ownFleet(t, 1)[0]
				n.blockedPod("ledger")
				leave := n.startBlocked("leave")
				if signal == syscall.SIGSTOP {
					n.suspend(leave)
				} else {
					leave.Signal(signal)
					require.NotZero(t, leave.Wait(t))
				}
				n.openBudget("ledger")

				n.expect(0, command, map[string][]string{"reboot": n.rebootFlags()}[command]...)
				assert.Empty(t, n.pods())
				assert.Equal(t, command == "reboot", n.rebooted())
				require.NotNil(t, n.object())

				n.expect(0, "uncordon")
				leave.Signal(syscall.SIGCONT)
				assert.NotZero(t, leave.Wait(t), "it took the other command's result for its own")
				require.NotNil(t, n.object())
				assert.False(t, n.hasLeft())
				assert.Empty(t, n.leftovers())
			})
		}
	}
}

func TestASuspendedDrainThatWasCalledOffEvictsNothingWhenItWakes(t *testing.T) {
	n := newNode(t)
	n.blockedPod("ledger")
	// It is suspended while it waits for an answer, so that no eviction is half sent.
	asking, suspended := make(chan struct{}), make(chan struct{})
	ask := sync.OnceFunc(func() { close(asking) })
	n.inflict(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if evicts(r) {
			ask()
			<-suspended
		}
		api.ServeHTTP(w, r)
	})
	drain := n.start("drain")
	n.untilClosed("an eviction", asking)
	n.suspend(drain)
	close(suspended)
	n.untilStatusSays("is suspended")

	n.expect(0, "uncordon")
	n.openBudget("ledger")
	n.pod("newcomer")
	drain.Signal(syscall.SIGCONT)
	assert.Equal(t, 1, drain.Wait(t))
	assert.Contains(t, drain.Log(), "called off, since an operator ran 'slipway uncordon'")
	assert.Equal(t, []string{"ledger", "newcomer"}, n.pods())
	assert.Empty(t, n.leftovers())
}

func TestTwoDrainsFromOneDeskStayApart(t *testing.T) {
	slow, quick := newNode(t), makeNode(t)
	quick.stateDir = slow.stateDir
	slow.blockedPod("ledger")
	quick.pod("cache")
	waiting := slow.startBlocked("drain")

	assert.Contains(t, quick.expect(0, "drain"), "Node "+quick.name+" is drained: 1 evicted")
	assert.Empty(t, quick.pods())
	assert.Equal(t, "clean", quick.json("report")["outcome"])
	quick.expect(0, "uncordon")
	assert.NotContains(t, quick.expect(0, "status"), "ledger")
	require.False(t, waiting.Exited())
	assert.True(t, slow.cordoned())

	slow.openBudget("ledger")
	assert.Zero(t, waiting.Wait(t))
	assert.Empty(t, slow.pods())
	assert.False(t, quick.cordoned())
}

func TestWhatActsOnThisMachineIsRefusedForAnothersNode(t *testing.T) {
	t.Parallel()
	for name, estrange := range map[string]func(*node){
		"by the record": func(other *node) {
			here := makeNode(other.t)
			here.expect(0, "node record")
			other.stateDir = here.stateDir
		},
		"by the settings": func(other *node) { other.settings(`{"node": "bastion"}`) },
		"by its boot":     func(other *node) { other.patch(`{"status": {"nodeInfo": {"bootID": "another-machine"}}}`, "status") },
	} {
		t.Run(name, func(t *testing.T) {
			other := ownFleet(t, 1)[0]
			other.env = []string{"DBUS_SYSTEM_BUS_ADDRESS=unix:path=" + filepath.Join(t.TempDir(), "no-bus")}
			other.pod("cache")
			estrange(other)
			assert.Contains(t, other.expect(2, "reboot"), "logind would reboot this one")
			assert.Contains(t, other.expect(2, "leave"), "would stop this machine's kubelet")
			assert.Contains(t, other.expect(2, "join"), "would restart this machine's kubelet")
			assert.Equal(t, []string{"cache"}, other.pods())
			assert.Empty(t, other.leftovers())

			other.expect(0, "reboot", other.rebootFlags()...)
			assert.True(t, other.rebooted())
			assert.Empty(t, other.pods())
		})
	}
}

func TestARebootFromADeskIsFinishedByTheNodesOwnDaemonAfterTheBoot(t *testing.T) {
	n := ownFleet(t, 1)[0]
	desk := *n
	desk.stateDir = t.TempDir()
	desk.settings(`{"node": "bastion"}`)
	n.blockedPod("ledger")
	daemon := n.daemon("--shutdown-only")

	reboot := desk.startBlocked("reboot", desk.rebootFlags()...)
	n.until("the daemon to see the cordon", func() bool { return len(n.debts()) > 0 })
	n.openBudget("ledger")
	require.Zero(t, reboot.Wait(t))
	daemon.Kill()
	daemon = n.start("scuttle", "--shutdown-only")
	n.staysCordoned()
	assert.True(t, n.holdsSlot())

	daemon.Kill()
	n.nextBoot()
	n.start("scuttle", "--shutdown-only")
	n.expect(0, "lock return")
	n.untilNothingIsLeft()
}

func TestTheDaemonFreesTheSlotOfADeskThatWasKilledBeforeItsCordon(t *testing.T) {
	n := ownFleet(t, 1)[0]
	desk := *n
	desk.stateDir = t.TempDir()
	desk.settings(`{"node": "bastion"}`)
	passed := filepath.Join(t.TempDir(), "passed")
	// The gate passes once, and hangs when it is checked again with the slot.
	gate := fmt.Sprintf("--gate-command=mkdir %s || sleep 30", passed)
	reboot := desk.start("reboot", append(desk.rebootFlags(), gate)...)
	n.until("the slot", n.holdsSlot)
	reboot.Kill()
	require.False(t, n.cordoned())

	var announcement string
	for key := range n.object().Annotations {
		if strings.HasPrefix(key, "slipway/announced-") {
			announcement = key
		}
	}
	require.NotEmpty(t, announcement)
	n.Kubectl(t, "annotate", "node", n.name, "--overwrite", announcement+"=2020-01-01T00:00:00Z", // Its time has come.
		"slipway/announced-a=soon", "slipway/announced-b=9999-01-01T00:00:00+24:00")
	n.daemon("--shutdown-only")
	n.untilNothingIsLeft()
	n.until("the announcement to go", func() bool { return n.object().Annotations[announcement] == "" })
}

func TestADesksRebootThatBacksOutLeavesAnUnhealthyNodeCordoned(t *testing.T) {
	n := ownFleet(t, 1)[0]
	desk := *n
	desk.stateDir = t.TempDir()
	desk.settings(`{"node": "bastion"}`)
	n.expect(0, "reboot", n.rebootFlags()...)
	n.nextBoot()
	n.start("scuttle", "--shutdown-only", "--uncordon-check=false").WaitForLog(t, "is not healthy yet")
	assert.Contains(t, desk.expect(1, "reboot", "--reboot-command=false"), "give --lock-group")
	n.staysCordoned()
	assert.True(t, n.holdsSlot())
}

func TestUncordonCallsOffARebootThatWaitsForASlot(t *testing.T) {
	fleet := ownFleet(t, 2)
	n := fleet[0]
	fleet[1].expect(0, "lock take")
	reboot := n.start("reboot", n.rebootFlags()...)
	reboot.WaitForLog(t, "for a slot")
	n.expect(0, "uncordon")
	assert.Equal(t, 1, reboot.Wait(t))
	n.untilNothingIsLeft()
}

func TestADrainThatBeginsInAnOutageWaitsForItsEnd(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	n.inflict(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	drain := n.start("drain")
	drain.WaitForLog(t, "Waiting for the API server")
	n.inflict(nil)
	assert.Zero(t, drain.Wait(t))
	assert.Empty(t, n.pods())
}
