package commands

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"slipway/tests/lab"
)

// useSmallDisk puts the state directory on a file system that fillDisk can fill.
func (n *node) useSmallDisk() {
	require.NoError(n.t, os.Mkdir(n.stateDir, 0o755))
	require.NoError(n.t, unix.Mount("tmpfs", n.stateDir, "tmpfs", 0, "size=64k"))
	n.t.Cleanup(func() { assert.NoError(n.t, unix.Unmount(n.stateDir, unix.MNT_DETACH)) })
}

func (n *node) fillDisk() {
	assert.ErrorIs(n.t, os.WriteFile(n.stateDir+"/ballast", make([]byte, 1<<20), 0o644), syscall.ENOSPC)
}

func (n *node) freeDisk() { require.NoError(n.t, os.RemoveAll(n.stateDir+"/ballast")) }

func TestADaemonWhoseWriteFailedKeepsWhatACommandWroteSince(t *testing.T) {
	n := newNode(t)
	n.useSmallDisk()
	daemon := n.daemon("--shutdown-only")
	n.fillDisk()
	n.delete()
	n.register()
	daemon.WaitForLog(t, "cannot write")

	n.suspend(daemon) // So the command is the first to write.
	n.freeDisk()
	n.pod("cache")
	n.expect(0, "drain")
	written := n.json("report")

	daemon.Signal(syscall.SIGCONT)
	n.delete()
	n.register()
	uid := string(n.object().UID)
	n.until("the daemon's write", func() bool { return strings.Contains(lab.ReadFile(t, n.statePath()).Text, uid) })
	assert.Equal(t, written, n.json("report"))
}

func TestStatusShowsARebootThatWaitsForASlot(t *testing.T) {
	fleet := ownFleet(t, 2)
	n, holder := fleet[0], fleet[1]
	holder.expect(0, "lock take")
	reboot := n.start("reboot", n.rebootFlags()...)
	reboot.WaitForLog(t, "held by")
	assert.Regexp(t, `Leaving \(reboot\): phase lock, .*\n  waiting for slot default: held by `+holder.name, n.expect(0, "status"))

	reboot.Signal(syscall.SIGINT)
	assert.Equal(t, 1, reboot.Wait(t))
	assert.Equal(t, "No departure is under way\n", n.expect(0, "status"))
}

func TestARebootIsReportedCleanOnlyOnceTheNodeIsBack(t *testing.T) {
	n := ownFleet(t, 1)[0]
	outcome := func() any { return n.json("report")["outcome"] }
	n.expect(0, "reboot", n.rebootFlags()...)
	n.nextBoot()
	assert.Equal(t, "returning", outcome())
	n.start("scuttle", "--shutdown-only").WaitForLog(t, "Uncordoned")
	assert.Equal(t, "returning", outcome())

	returning := n.start("lock return", "--health-command", "echo md0 is resyncing; false")
	returning.WaitForLog(t, "is not healthy yet")
	returning.Kill()
	assert.Equal(t, "unhealthy", outcome())
	assert.Regexp(t, "(?s)Not healthy.*md0 is resyncing", n.expect(0, "report"))

	n.expect(0, "lock return", "--health-command", "true")
	n.untilNothingIsLeft()
	assert.Equal(t, "clean", outcome())
}

func TestAPauseHoldsWhateverItsReasonSays(t *testing.T) {
	n := ownFleet(t, 1)[0]
	for _, reason := range []string{"false", " false\n", " "} {
		assert.Contains(t, n.expect(0, "lock pause", "--reason="+reason), "Reboots are paused")
		assert.Contains(t, n.expect(1, "reboot", n.rebootFlags()...), "paused for the whole fleet")
		assert.NotContains(t, n.expect(0, "lock resume"), "paused")
	}
	assert.False(t, n.rebooted())
}
