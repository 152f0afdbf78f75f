package commands

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// diary has, in their order, what hooks did and the node's writes to its Node and its pods.
type diary struct {
	*node
	path string
}

func (n *node) keepDiary() diary {
	d := diary{n, lab.WriteFile(n.t, filepath.Join(n.t.TempDir(), "diary"), nil)}
	file, err := os.OpenFile(d.path, os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(n.t, err)
	n.t.Cleanup(func() { _ = file.Close() })
	n.inflict(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
		if writesNode(r) {
			_, _ = fmt.Fprintln(file, "NODE")
		} else if evicts(r) {
			_, _ = fmt.Fprintln(file, "EVICT")
		}
		api.ServeHTTP(w, r)
	})
	return d
}

// hook returns the flag of a hook that notes its run and its undo. Its run ends with a shell command.
func (d diary) hook(name, when, then, timeout string) string {
	text, err := json.Marshal(map[string]string{
		"name": name, "when": when, "timeout": timeout,
		"run": fmt.Sprintf("echo %s >>%s; %s", name, d.path, then), "undo": fmt.Sprintf("echo undo-%s >>%s", name, d.path),
	})
	require.NoError(d.t, err)
	return "--hook=" + string(text)
}

// entries counts a request that was repeated as one.
func (d diary) entries() string {
	repeated := func(a, b string) bool { return a == b && a == strings.ToUpper(a) }
	return strings.Join(slices.CompactFunc(strings.Fields(lab.ReadFile(d.t, d.path).Text), repeated), " ")
}

func TestHooksRunAroundTheDrainAndAreUndoneInReverseAfterTheBoot(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.pod("osd")
	d := n.keepDiary()
	hooks := []string{
		d.hook("flush", "afterDrain", "true", "1m"),
		d.hook("noout", "beforeCordon", `test "$SLIPWAY_NODE $SLIPWAY_TRIGGER $SLIPWAY_RETURNS" = "`+n.name+` reboot true"`, "1m"),
		d.hook("silence", "beforeCordon", "true", "1m"),
	}
	n.expect(0, "reboot", n.rebootFlags(hooks...)...)
	require.Equal(t, "noout silence NODE EVICT flush", d.entries())

	n.nextBoot()
	n.start("scuttle", append(hooks, "--shutdown-only")...)
	n.expect(0, "lock return")
	assert.Equal(t, "noout silence NODE EVICT flush undo-flush NODE undo-silence undo-noout", d.entries())
}

func TestAHookRunsOnceAcrossCrashesOfTheDaemon(t *testing.T) {
	n := newNode(t)
	n.blockedPod("osd")
	d := n.keepDiary()
	hung := filepath.Join(t.TempDir(), "hung")
	flags := []string{"--delete=false", d.hook("noout", "beforeCordon", "true", "1m"), d.hook("flush", "afterDrain", hang(hung), "2m")}
	daemon := n.daemon(flags...)
	daemon.Signal(syscall.SIGTERM)
	daemon.WaitForLog(t, "is blocked")
	daemon.Kill()

	n.openBudget("osd")
	daemon = n.start("scuttle", flags...)
	n.untilHanging(hung)
	daemon.Kill()

	daemon = n.start("scuttle", flags...)
	assert.Equal(t, 1, daemon.Wait(t))
	assert.Contains(t, daemon.Log(), "it was cut short")
	assert.Equal(t, "noout NODE EVICT flush", d.entries())
}

func TestAHookThatFailsStopsARebootWhichUndoesAllHooks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ when, run, timeout, says, diary string }{
		"before the cordon": {"beforeCordon", "echo HEALTH_ERR; false", "1m", "exit status 1: HEALTH_ERR", "first second undo-second undo-first"},
		"after the drain":   {"afterDrain", "false", "1m", "exit status 1", "first NODE EVICT second undo-second NODE undo-first"},
		"by its time limit": {"beforeCordon", "sleep 1000", "3s", "it did not end within 3s", "first second undo-second undo-first"},
	} {
		t.Run(name, func(t *testing.T) {
			n := ownFleet(t, 1)[0]
			n.pod("osd")
			d := n.keepDiary()
			flags := n.rebootFlags(d.hook("first", "beforeCordon", "true", "1m"), d.hook("second", c.when, c.run, c.timeout))
			assert.Contains(t, n.expect(1, "reboot", flags...), "the hook second failed: "+c.says)
			assert.False(t, n.rebooted())
			assert.Equal(t, c.diary, d.entries())
			assert.Empty(t, n.leftovers())
		})
	}
}

func TestAHookThatFailsDoesNotStopAMachineThatIsGoing(t *testing.T) {
	n := newNode(t)
	n.pod("osd")
	d := n.keepDiary()
	daemon := n.daemon(d.hook("noout", "beforeCordon", "false", "1m"), d.hook("flush", "afterDrain", "true", "1m"))
	assert.Equal(t, 1, terminate(t, daemon))
	assert.Contains(t, daemon.Log(), "the hook noout failed, and the departure went on without it")
	assert.Equal(t, "noout NODE EVICT flush NODE", d.entries())
	assert.Nil(t, n.object())
}

func TestADrainsHooksAreUndoneOnlyWithItsCordon(t *testing.T) {
	n := newNode(t)
	d := n.keepDiary()
	hooks := []string{d.hook("noout", "beforeCordon", "true", "1m"), d.hook("flush", "afterDrain", "true", "1m")}
	n.daemon("--shutdown-only")
	n.expect(0, "drain", hooks...)
	n.expect(0, "drain", hooks...)
	n.staysCordoned()
	require.Equal(t, "noout NODE flush", d.entries())

	n.setCordon(false)
	n.until("the undo", func() bool { return strings.Contains(d.entries(), "undo-noout") })
	assert.Equal(t, "noout flush undo-flush undo-noout", strings.ReplaceAll(d.entries(), " NODE", ""))
	n.untilNothingIsLeft()
}

func TestWhatChangesDuringAHookAfterTheDrainIsSeen(t *testing.T) {
	for _, uncordon := range []bool{true, false} {
		t.Run(fmt.Sprint("uncordon ", uncordon), func(t *testing.T) {
			n := ownFleet(t, 1)[0]
			d := n.keepDiary()
			reboot := n.start("reboot", "--reboot-command=echo reboot >>"+d.path, d.hook("flush", "afterDrain", "until [ -e "+d.path+".go ]; do sleep 0.1; done", "2m"))
			reboot.WaitForLog(t, "Running the hook")
			if uncordon {
				n.setCordon(false)
			}
			n.pod("late")
			lab.WriteFile(t, d.path+".go", nil)
			assert.Equal(t, uncordon, reboot.Wait(t) == 1)
			assert.Equal(t, uncordon, len(n.pods()) == 1)
			assert.Equal(t, uncordon, !strings.Contains(d.entries(), "reboot"))
		})
	}
}

func TestADrainsHooksLastAsLongAsAnothersCordon(t *testing.T) {
	for _, labels := range []string{`{}`, `{"node.kubernetes.io/exclude-from-external-load-balancers": ""}`} {
		t.Run(labels, func(t *testing.T) {
			n := newNode(t)
			n.patch(`{"spec": {"unschedulable": true}, "metadata": {"labels": ` + labels + `}}`)
			d := n.keepDiary()
			hooks := []string{d.hook("noout", "beforeCordon", "true", "1m"), d.hook("flush", "afterDrain", "true", "1m")}
			n.daemon(append(hooks, "--shutdown-only")...)
			n.expect(0, "drain", hooks...)
			n.staysCordoned()
			assert.NotContains(t, d.entries(), "undo")
			n.setCordon(false)
			n.until("the undo", func() bool { return strings.Contains(d.entries(), "undo-noout") })
		})
	}
}

func TestAHooksChildrenDieWithItsCommand(t *testing.T) {
	n := newNode(t)
	d := n.keepDiary()
	drain := n.start("drain", d.hook("noout", "beforeCordon", "flock "+d.path+" sh -c 'echo locked >>"+d.path+"; sleep 1000'; true", "1h"))
	n.until("the child", func() bool { return strings.Contains(d.entries(), "locked") })
	drain.Signal(syscall.SIGKILL)
	n.until("the child's end", func() bool { return lab.Run(t, "flock", "--nonblock", d.path, "true").Code == 0 })
}

func TestTheFailingUndoOfARemovedHookCanBeGivenUp(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.expect(0, "reboot", append(n.rebootFlags(), `--hook={"name": "old", "when": "afterDrain", "run": "true", "undo": "/nonexistent"}`)...)
	n.nextBoot()
	n.start("scuttle", "--shutdown-only")
	n.untilStatusSays("'slipway uncordon' gives it up")
	n.until("the daemon to be between tries", func() bool { return strings.Contains(n.run("uncordon").Stderr, "Giving up the undo of the hook old") })
	n.expect(0, "lock return")
	n.untilNothingIsLeft()
}
