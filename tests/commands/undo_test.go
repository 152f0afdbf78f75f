package commands

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestARebootBacksOutWhenItsTerminalHangsUp(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.blockedPod("ledger")
	reboot := n.startBlocked("reboot", n.rebootFlags()...)
	reboot.Signal(syscall.SIGHUP)
	assert.Equal(t, 1, reboot.Wait(t))
	assert.False(t, n.rebooted())
	assert.Empty(t, n.leftovers())
}

func TestARebootBacksOutWhenItsOutputIsClosed(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.blockedPod("ledger")
	pipeline := []string{"-o", "pipefail", "-c", `"$@" 2>&1 | grep --max-count=1 Cordoned`, "bash"}
	reboot := lab.Start(t, exec.Command("bash", append(pipeline, n.command("reboot", n.rebootFlags()...).Args...)...))
	assert.Equal(t, 1, reboot.Wait(t))
	assert.Contains(t, reboot.Log(), "Cordoned")
	assert.Empty(t, n.leftovers())
}

func TestTheDaemonUndoesARebootThatWasKilled(t *testing.T) {
	fleet := ownFleet(t, 2)
	n, holder := fleet[0], fleet[1]
	n.blockedPod("ledger")
	n.daemon("--shutdown-only")

	holder.expect(0, "lock take")
	reboot := n.start("reboot", n.rebootFlags()...)
	reboot.WaitForLog(t, "held by")
	require.Equal(t, []string{n.name}, n.line())
	reboot.Kill()
	n.untilNothingIsLeft()
	assert.True(t, holder.holdsSlot())

	holder.expect(0, "lock release")
	reboot = n.startBlocked("reboot", n.rebootFlags()...)
	require.True(t, n.holdsSlot())
	reboot.Kill()
	n.untilNothingIsLeft()
	assert.Equal(t, []string{"ledger"}, n.pods())
}

func TestAFailedRebootExitsOneAndLeavesANoticeItsCordon(t *testing.T) {
	n := ownFleet(t, 1)[0]
	daemon, metadata := n.inCloud("aws")
	metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("instance-reboot", "active", 12*time.Minute))
	daemon.WaitForLog(t, "ready to go")

	assert.Contains(t, n.expect(1, "reboot", "--reboot-command", "echo the BMC is away; exit 7"), "exit status 7: the BMC is away")
	assert.False(t, n.holdsSlot())
	n.staysCordoned()
	metadata.Set(lab.AWSMaintenance, "[]")
	n.untilNothingIsLeft()
}

func TestABackOutOutlastsAnOutageOfTheAPIServer(t *testing.T) {
	n := ownFleet(t, 1)[0]
	outage := filepath.Join(t.TempDir(), "outage")
	failing := "--reboot-command=touch " + outage + "; false"
	n.refuse(http.StatusServiceUnavailable, func(*http.Request) bool { return exists(outage) })

	reboot := n.start("reboot", failing)
	reboot.WaitForLog(t, "Still undoing")
	lab.MustRun(t, "rm", outage)
	assert.Equal(t, 1, reboot.Wait(t))
	require.Empty(t, n.leftovers())

	// One that is longer than the command's patience is left to the daemon.
	assert.Contains(t, n.expect(1, "reboot", failing, "--api-patience=6s"), "backing out is not finished")
	assert.Contains(t, n.expect(0, "status"), "Still to be undone: the cordon, the slot")
	n.start("scuttle", "--shutdown-only").WaitForLog(t, "Waiting for the API server")
	lab.MustRun(t, "rm", outage)
	n.untilNothingIsLeft()
}

// An API server can carry out a write after its sender has given up, and has looked for its effect.
func TestAWriteThatLandsAfterTheBackOutLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, matches := range map[string]func(*http.Request) bool{"the slot": writesLock, "the cordon": writesNode} {
		t.Run(name, func(t *testing.T) {
			n := ownFleet(t, 1)[0]
			n.daemon("--shutdown-only")
			var land func()
			var held atomic.Bool
			sent := make(chan struct{})
			n.inflict(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
				if !matches(r) || held.Swap(true) {
					api.ServeHTTP(w, r)
					return
				}
				body, _ := io.ReadAll(r.Body)
				late := r.Clone(t.Context())
				late.Body = io.NopCloser(bytes.NewReader(body))
				land = func() { api.ServeHTTP(httptest.NewRecorder(), late) }
				close(sent)
				<-r.Context().Done()
			})
			reboot := n.start("reboot", n.rebootFlags()...)
			n.untilClosed("the write", sent)
			reboot.Signal(syscall.SIGINT)
			require.Equal(t, 1, reboot.Wait(t))
			land()
			n.untilNothingIsLeft()
		})
	}
}

func TestASlotForMaintenanceLastsUntilItIsReleased(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.expect(0, "lock take")
	n.expect(1, "reboot", "--reboot-command=false")
	n.expect(0, "uncordon")
	require.True(t, n.holdsSlot())

	n.expect(0, "reboot", n.rebootFlags()...)
	n.nextBoot()
	n.start("scuttle", "--shutdown-only")
	assert.Contains(t, n.expect(0, "lock return"), "The slot in the fleet lock stays, for maintenance")
	assert.Regexp(t, "held by "+n.name+" .*, for maintenance\n", n.expect(0, "lock status"))
	n.expect(0, "lock release")
	n.untilNothingIsLeft()
}

func TestAnUnhealthyNodeKeepsItsSlotWhateverIsRunOnIt(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.expect(0, "reboot", n.rebootFlags()...)
	n.nextBoot()
	n.start("scuttle", "--shutdown-only")
	mended := filepath.Join(t.TempDir(), "mended")
	returning := n.start("lock return", "--health-command", "test -e "+mended)
	returning.WaitForLog(t, "is not healthy yet")

	n.expect(1, "reboot", "--reboot-command=false")
	assert.True(t, n.holdsSlot(), "after a reboot that backed out")
	n.expect(0, "drain")
	n.expect(0, "uncordon")
	assert.True(t, n.holdsSlot(), "after an uncordon")

	lab.WriteFile(t, mended, nil)
	assert.Zero(t, returning.Wait(t))
	n.untilNothingIsLeft()
}

// killLeaveAtTheDeletion kills a leave that has asked for the Node's deletion, which has happened or never will.
func (n *node) killLeaveAtTheDeletion(deleted bool) {
	n.t.Helper()
	asked := make(chan struct{})
	ask := sync.OnceFunc(func() { close(asked) })
	n.inflict(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if !writesNode(r) || r.Method != http.MethodDelete {
			api.ServeHTTP(w, r)
			return
		}
		if deleted {
			api.ServeHTTP(httptest.NewRecorder(), r)
		}
		ask()
		<-r.Context().Done()
	})
	leave := n.start("leave")
	n.untilClosed("the deletion", asked)
	leave.Kill()
	n.inflict(nil)
	require.True(n.t, n.hasLeft())
}

func TestALeaveThatWasKilledBeforeTheDeletionLetsKubeletStartAgain(t *testing.T) {
	n := newNode(t)
	n.killLeaveAtTheDeletion(false)
	n.start("scuttle", "--shutdown-only")
	n.until("the debts to be paid", func() bool { return len(n.debts()) == 0 })
	assert.False(t, n.hasLeft())
	require.NotNil(t, n.object())
	assert.True(t, n.cordoned(), "that is the operator's to lift")
	n.expect(0, "join")
	n.untilNothingIsLeft()
}

func TestALeaveThatWasKilledAfterTheDeletionIsFinished(t *testing.T) {
	n := newNode(t)
	n.killLeaveAtTheDeletion(true)
	n.start("scuttle", "--shutdown-only").WaitForLog(t, "Finishing a 'slipway leave'")
	n.until("the debts to be paid", func() bool { return len(n.debts()) == 0 })
	assert.True(t, n.hasLeft())
	assert.Nil(t, n.object())
}
