package commands

import (
	"net"
	"net/http"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"slipway/tests/lab"
)

// forbidForAWhile answers as an API server does that has not read its RBAC yet, /readyz included.
func (n *node) forbidForAWhile(meanwhile func()) {
	n.t.Helper()
	refused := n.refuse(http.StatusForbidden, everything)
	meanwhile()
	n.until("some refusals", func() bool { return refused.Load() >= 6 })
	n.inflict(nil)
}

func TestWaitersOutlastAnAPIServerThatForbidsEverything(t *testing.T) {
	fleet := ownFleet(t, 3)
	holder, early, late := fleet[0], fleet[1], fleet[2]
	holder.expect(0, "lock take")
	reboot := early.start("reboot", early.rebootFlags()...)
	reboot.WaitForLog(t, "held by")
	early.forbidForAWhile(func() {})
	var take *lab.Process
	late.forbidForAWhile(func() { take = late.start("lock take") })
	take.WaitForLog(t, "with 1 waiting ahead")

	holder.expect(0, "lock release")
	assert.Zero(t, reboot.Wait(t))
	early.expect(0, "lock release")
	assert.Zero(t, take.Wait(t))
}

func TestADrainOutlastsAnAPIServerThatForbidsEverything(t *testing.T) {
	n := newNode(t)
	n.blockedPod("ledger")
	var drain *lab.Process
	n.forbidForAWhile(func() { drain = n.start("drain", "--api-patience=2m") })
	drain.WaitForLog(t, "is blocked")
	n.forbidForAWhile(func() {})
	n.openBudget("ledger")
	assert.Zero(t, drain.Wait(t))
	assert.Empty(t, n.pods())
}

func TestADrainByChoiceWaitsForItsCordon(t *testing.T) {
	n := newNode(t)
	n.pod("cache")
	refused := n.refuse(http.StatusInternalServerError, writesNode)
	drain := n.start("drain")
	n.until("some refusals", func() bool { return refused.Load() >= 8 })
	assert.Contains(t, n.expect(0, "status"), "cordoning the Node")
	assert.Equal(t, []string{"cache"}, n.pods())
	n.inflict(nil)
	assert.Zero(t, drain.Wait(t))
	assert.True(t, n.cordoned())
}

func TestAMachineThatIsGoingEvictsBeforeItsCordonLands(t *testing.T) {
	n := newNode(t)
	n.pod("cache")
	n.refuse(http.StatusInternalServerError, writesNode)
	daemon := n.daemon("--delete=false")
	daemon.Signal(syscall.SIGTERM)
	n.untilPodsAre()
	assert.False(t, n.cordoned())

	n.pod("replacement") // The scheduler has no reason to avoid the Node yet.
	n.inflict(nil)
	assert.Zero(t, daemon.Wait(t))
	assert.True(t, n.cordoned())
	assert.Empty(t, n.pods())
}

// suspend stops the containerd that listens on a runtime's socket.
func suspend(t *testing.T, runtime *lab.Runtime) (resume func()) {
	t.Helper()
	connection, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: runtime.Socket})
	require.NoError(t, err)
	defer connection.Close()
	socket, err := connection.File()
	require.NoError(t, err)
	defer socket.Close()
	peer, err := unix.GetsockoptUcred(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	require.NoError(t, err)
	require.Positive(t, peer.Pid)
	lab.Suspend(t, int(peer.Pid))
	resume = func() { assert.NoError(t, syscall.Kill(int(peer.Pid), syscall.SIGCONT)) }
	t.Cleanup(resume)
	return resume
}

func TestAShutdownsCleanUpOutlastsAHungRuntime(t *testing.T) {
	n, runtime := withRuntime(t, webPod)
	n.delete()
	resume := suspend(t, runtime)
	clearing := n.start("clear-pods", "--shutdown")
	clearing.WaitForLog(t, "Waiting for the container runtime") // A request has had its whole time.
	resume()
	assert.Zero(t, clearing.Wait(t))
	assert.Empty(t, runtime.Sandboxes(t))
	assert.Contains(t, runtime.Log(t), "web finished")
}
