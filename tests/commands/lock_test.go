package commands

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestRebootKeepsItsSlotUntilTheNodeIsBackAndHealthy(t *testing.T) {
	fleet := inFleet(t, 2)
	first, second := fleet[0], fleet[1]
	first.pod("web")
	first.expect(0, "reboot", first.rebootFlags()...)
	assert.True(t, first.rebooted())
	assert.Empty(t, first.pods())
	first.expect(0, "lock return")
	assert.True(t, first.holdsSlot(), "it has not rebooted yet")

	waiting := second.start("reboot", second.rebootFlags()...)
	waiting.WaitForLog(t, "held by "+first.name)
	first.nextBoot()
	healthy := filepath.Join(t.TempDir(), "healthy")
	var asked atomic.Bool
	first.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if asked.Swap(true) {
			api.ServeHTTP(w, r)
		} else { // As from an API server that has not read its RBAC yet.
			w.WriteHeader(http.StatusForbidden)
		}
	})
	returning := first.start("lock return", "--health-command", "true", "--health-command", "cat "+healthy)
	returning.WaitForLog(t, "still has the reboot's cordon")
	first.start("scuttle", "--shutdown-only")
	returning.WaitForLog(t, "No such file")
	assert.False(t, second.cordoned())

	lab.WriteFile(t, healthy, nil)
	assert.Zero(t, returning.Wait(t))
	assert.Zero(t, waiting.Wait(t))
	assert.True(t, second.rebooted())
}

func TestRebootBacksOut(t *testing.T) {
	n := inFleet(t, 1)[0]
	requireBackedOut := func() {
		t.Helper()
		require.False(t, n.rebooted())
		require.False(t, n.cordoned())
		require.False(t, n.holdsSlot())
	}
	assert.Contains(t, n.expect(1, "reboot", "--reboot-command", "echo no; false"), "--reboot-command failed")
	requireBackedOut()

	n.blockedPod("db")
	assert.Contains(t, n.expect(1, "reboot", n.rebootFlags("--drain-timeout=3s")...), "blocked by the disruption budget "+n.name+"/db")
	requireBackedOut()

	reboot := n.start("reboot", n.rebootFlags()...)
	reboot.WaitForLog(t, "is blocked")
	reboot.Signal(syscall.SIGINT)
	assert.Equal(t, 1, reboot.Wait(t))
	requireBackedOut()

	reboot = n.start("reboot", n.rebootFlags()...)
	reboot.WaitForLog(t, "is blocked")
	reboot.Kill()
	n.untilStatusSays("was interrupted")
	assert.Contains(t, n.expect(0, "reboot", "--if-needed", "--root", t.TempDir()), "No reboot is needed")
	requireBackedOut()
	assert.Equal(t, []string{"db"}, n.pods())
}

// kubereboot/kured#137
func TestOnlyAHolderThatIsGoneForGoodLosesItsSlot(t *testing.T) {
	fleet := inFleet(t, 3)
	deleted, selfDeleting, next := fleet[0], fleet[1], fleet[2]
	deleted.expect(0, "lock take")
	deleted.delete()
	assert.Contains(t, selfDeleting.expect(0, "reboot", selfDeleting.rebootFlags("--delete=true")...), "Freed the slot of Node "+deleted.name)

	selfDeleting.delete()
	assert.Contains(t, next.expect(1, "reboot", next.rebootFlags("--lock-timeout=2s")...), "the rollout stands still")
	assert.False(t, next.cordoned())
	assert.Empty(t, next.json("lock status")["queue"])
	next.expect(0, "lock release", "--holder", selfDeleting.name)
	next.expect(0, "lock take")
}

func TestGroupsHaveTheirOwnSlotsAndControlPlanesOne(t *testing.T) {
	fleet := inFleet(t, 6)
	take := func(i, code int, flags ...string) {
		t.Helper()
		fleet[i].expect(code, "lock take", append(flags, map[int]string{0: "--timeout=1m", 1: "--timeout=2s"}[code])...)
	}
	take(0, 0, "--lock-group=a", "--lock-slots=2")
	take(1, 0, "--lock-group=a", "--lock-slots=2")
	take(2, 1, "--lock-group=a", "--lock-slots=5")
	take(3, 0, "--lock-group=b")
	take(4, 0, "--lock-group=c", "--lock-slots=5", "--control-plane")
	fleet[5].patch(`{"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}`)
	take(5, 1, "--lock-group=d", "--lock-slots=5")
	assert.Contains(t, fleet[5].expect(0, "lock status"), "Group control-plane: one of 1 slots is held by "+fleet[4].name)
}

func TestAnotherMachineTakesASlotInTheGroupThatTheNodeHasPublished(t *testing.T) {
	fleet := ownFleet(t, 2)
	n, other := fleet[0], fleet[1]
	n.start("scuttle", "--shutdown-only", "--lock-group=workers", "--lock-slots=2")
	n.until("its status", func() bool { return strings.Contains(n.object().Annotations["slipway/status"], "workers") })
	desk := *n
	desk.stateDir = t.TempDir()
	desk.settings(`{"node": "bastion"}`)
	desk.expect(0, "lock take")
	assert.Contains(t, other.expect(0, "lock status"), "Group workers: one of 2 slots is held by "+n.name)
	other.expect(1, "lock take", "--lock-group=workers", "--timeout=2s")
}

func TestWaitersThatDieForfeitTheirTurnsTogether(t *testing.T) {
	fleet := ownFleet(t, 5)
	holder, last := fleet[0], fleet[4]
	holder.expect(0, "lock take")
	var dying []*lab.Process
	for ahead, n := range fleet[1:4] {
		dying = append(dying, n.start("lock take"))
		dying[ahead].WaitForLog(t, fmt.Sprintf("with %d waiting ahead", ahead))
	}
	next := last.start("lock take")
	next.WaitForLog(t, "with 3 waiting ahead")
	for _, waiter := range dying {
		waiter.Kill()
	}
	holder.expect(0, "lock release")
	assert.Zero(t, next.Wait(t))
	assert.NotRegexp(t, "[12] waiting ahead", next.Log(), "they were dropped one by one")
	assert.Empty(t, last.line())
}

func TestAPauseStopsTheWholeFleet(t *testing.T) {
	fleet := inFleet(t, 2)
	holder, n := fleet[0], fleet[1]
	holder.expect(0, "lock take")
	waiting := n.start("reboot", n.rebootFlags()...)
	waiting.WaitForLog(t, "held by")
	holder.expect(0, "lock pause", "--reason", "release week")
	holder.expect(0, "lock release")
	assert.Equal(t, 1, waiting.Wait(t))
	assert.Contains(t, waiting.Log(), "paused for the whole fleet (release week)")
	assert.False(t, n.rebooted())

	holder.expect(0, "lock resume")
	n.expect(0, "reboot", n.rebootFlags()...)
	assert.True(t, n.rebooted())
}

func TestRebootIfNeededWithinAWindowAndOnlyOnce(t *testing.T) {
	n := inFleet(t, 1)[0]
	root := t.TempDir()
	for _, system := range []string{"booted-system", "current-system"} {
		lab.WriteFile(t, filepath.Join(root, "run", system, "kernel-params"), []byte("quiet"))
	}
	flags := n.rebootFlags("--if-needed", "--root", root, "--time-zone=UTC")
	window := func(from, to time.Duration) string {
		return "--window=" + time.Now().UTC().Add(from).Format("Mon 15:04") + "-" + time.Now().UTC().Add(to).Format("15:04")
	}
	assert.Contains(t, n.expect(0, "reboot", flags...), "No reboot is needed")

	lab.WriteFile(t, filepath.Join(root, "run", "current-system", "kernel-params"), []byte("quiet iommu=pt"))
	assert.Contains(t, n.expect(0, "reboot", append(flags, window(time.Hour, 2*time.Hour))...), "No maintenance window is open")
	assert.Contains(t, n.expect(2, "reboot", append(flags, "--window=weekends")...), "is no window")
	assert.Contains(t, n.expect(2, "reboot", append(flags, "--time-zone=Mars")...), "name one like")
	assert.False(t, n.cordoned())
	assert.Contains(t, n.expect(0, "reboot", append(flags, window(-time.Hour, time.Hour))...), "a new kernel-params")
	assert.True(t, n.rebooted())

	n.nextBoot()
	assert.Contains(t, n.expect(1, "reboot", flags...), "the last reboot did not bring it")
	assert.False(t, n.rebooted())
}
