package commands

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

var seeds = flag.Int("seeds", 18, "how many seeds TestCampaign runs")

// urgentGrace is that of a pod whose budget does not open for a machine that is going anyway.
const urgentGrace = 600

// TestCampaign sends a node away under faults. A seed fixes the node, the trigger and the faults by the
// number of the request that they strike; which request that is depends on timing too.
func TestCampaign(t *testing.T) {
	t.Parallel()
	idle := make(chan *lab.Runtime, 64)
	for seed := range *seeds {
		t.Run(strconv.Itoa(seed), func(run *testing.T) {
			run.Parallel()
			var runtime *lab.Runtime
			select {
			case runtime = <-idle:
			default:
				runtime = lab.StartContainerd(borrowed{run, t})
			}
			defer func() { idle <- runtime }()
			defer runtime.RemoveAll(run)
			newTrial(run, runtime, uint64(seed)).play()
		})
	}
}

// borrowed makes what a subtest starts last as long as its parent.
type borrowed struct {
	testing.TB
	parent testing.TB
}

func (b borrowed) Cleanup(f func()) { b.parent.Cleanup(f) }

func (b borrowed) TempDir() string { return b.parent.TempDir() }

// trial is one run of the campaign. The referee's mutex guards it.
type trial struct {
	referee
	random  *rand.Rand
	trigger string
	// shutdown says that the clean-up is a shutdown's, and boots that a boot follows it.
	shutdown, boots bool
	// rate is the share of requests that fail, and mishaps are what happens before the request of a number.
	rate     float64
	mishaps  map[int64]func()
	requests int64
	story    []string

	clock    lab.Clock
	relay    *tcpRelay
	metadata *lab.Metadata
	// actors are all processes so far. main is the trigger's latest, and daemon one that runs beside a command.
	actors       []*actor
	main, daemon *actor
	// alone says that no more processes may start beside the trigger's.
	alone bool
	// over says that the verdict is in.
	over bool
	// aside is the work that goes on beside the requests, and lockWritten is called when the node has written the lock.
	aside       sync.WaitGroup
	lockWritten func()

	kubeletStopped atomic.Bool
}

var triggers = []string{"drain", "signal", "restart", "notice", "leave", "reboot", "signal", "failing reboot", "lock take"}

func newTrial(t *testing.T, runtime *lab.Runtime, seed uint64) *trial {
	c := &trial{random: rand.New(rand.NewPCG(seed, 1)), mishaps: map[int64]func(){}, lockWritten: func() {}}
	c.node, c.runtime, c.owners = makeNode(t), runtime, map[string]types.UID{}
	c.socket, c.patience = runtime.Socket, 3*time.Minute
	c.trigger = triggers[seed%uint64(len(triggers))]
	c.rate, c.shutdown, c.boots = 0.25*c.random.Float64(), c.chance(0.3), c.chance(0.3)
	c.metadata = lab.StartMetadata(t, "127.0.0.1:0")
	c.metadata.Set(lab.AWSSpot, lab.SpotNotice("terminate", urgentGrace*time.Second))
	c.useSmallDisk()
	c.makeLock()

	c.runSandbox(lab.Sandbox{Name: "old"})
	if c.chance(0.2) {
		c.runSandbox(lab.Sandbox{Name: "static", Static: true})
	}
	if c.chance(0.2) {
		c.runSandbox(lab.Sandbox{Name: "graceful-" + c.name, Grace: 60})
	}
	c.expect(0, "node record")
	c.planMishaps()
	return c
}

func (c *trial) locked(do func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	do()
}

func (c *trial) pause(limit time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(limit)))
}

// after does something later, beside the requests.
func (c *trial) after(pause time.Duration, do func()) {
	c.aside.Go(func() {
		time.Sleep(pause)
		do()
	})
}

func (c *trial) chance(share float64) bool { return c.random.Float64() < share }

func (c *trial) note(format string, args ...any) {
	c.story = append(c.story, fmt.Sprintf(format, args...))
}

// populate makes the pods, and returns the work of letting the slow ones go.
func (c *trial) populate() (later []func()) {
	c.pod("agent", ofDaemonSet)
	for i := range c.random.IntN(4) {
		c.pod(fmt.Sprint("web-", i))
	}
	if c.chance(0.3) {
		c.pod("dns", critical)
	}
	if c.chance(0.3) {
		c.blockedPod("patient", grace(5))
		later = append(later, func() { c.openBudget("patient") })
	}
	if c.chance(0.3) {
		c.blockedPod("urgent", grace(urgentGrace))
		later = append(later, c.endUrgent)
	}
	if c.chance(0.3) {
		c.patch(`{"status": {"volumesInUse": ["kubernetes.io/csi/lab^data"]}}`, "status")
		later = append(later, func() {
			c.mutex.Lock()
			defer c.mutex.Unlock()
			if c.object() != nil {
				c.patch(`{"status": {"volumesInUse": null}}`, "status")
			}
		})
	}
	return later
}

// endUrgent hurries a machine that is going anyway, once only that pod holds it up. Hurrying takes a disk and a
// daemon that work, and without them the budget opens.
func (c *trial) endUrgent() {
	for try := 0; try < 40 && c.regardless(); try++ {
		time.Sleep(250 * time.Millisecond)
		var gone bool
		c.locked(func() {
			pods := c.pods()
			gone = c.over || !slices.Contains(pods, "urgent")
			if node := c.object(); !gone && !slices.Contains(pods, "patient") && node != nil && len(node.Status.VolumesInUse) == 0 {
				c.note("an operator hurries")
				c.hurried = true
				c.run("hurry")
			}
		})
		if gone {
			return
		}
	}
	c.openBudget("urgent")
}

// addRival has another node hold the only slot, until a little after ours has joined the line.
func (c *trial) addRival() {
	c.editLockAsReleased(func(r *releasedRecord) {
		r.Holders = []releasedHolder{{Node: "rival", Group: "default", Slots: 1, BootID: "theirs", Since: "2026-05-04T02:00:07Z", DeletesNode: true}}
	})
	pause := c.pause(1500 * time.Millisecond)
	c.lockWritten = sync.OnceFunc(func() {
		time.AfterFunc(pause, func() {
			c.locked(func() {
				if !c.over {
					c.note("the rival gives back its slot")
					c.editLockAsReleased(func(r *releasedRecord) {
						r.Holders = slices.DeleteFunc(r.Holders, func(h releasedHolder) bool { return h.Node == "rival" })
					})
				}
			})
		})
	})
}

// calm ends the faults.
func (c *trial) calm() {
	c.note("calm")
	c.rate, c.mishaps = 0, nil
	c.freeDisk()
}

func (c *trial) play() {
	later := c.populate()
	if c.chance(0.5) {
		c.addRival()
	}
	c.interpose(c.serve)
	c.relay = c.behindRelay()
	defer c.locked(c.conclude)
	c.locked(func() {
		for _, step := range later {
			c.after(c.pause(1500*time.Millisecond), step)
		}
		if roles[c.trigger].words[0] != "scuttle" && c.chance(0.5) {
			c.daemon = c.begin("restart")
		}
	})

	succeeded := false
	for try := 0; try < 2 && !succeeded; try++ {
		succeeded = c.attempt()
	}
	c.endCompany()
	c.kubeletStopped.Store(true)
	c.judge(c.launch("clear", "--shutdown="+strconv.FormatBool(c.shutdown), "--api-patience=3s", "--kubelet-stopped"))
	c.judgeSandboxes(c.shutdown)

	// Once the faults end, the next try must finish the work. Commands rightly refuse a Node that does not exist.
	// Half of the commands are not run again, so that the daemon finds what they left.
	var again bool
	c.locked(func() {
		c.calm()
		again = !succeeded && (c.regardless() || (c.object() != nil && c.chance(0.5)))
	})
	if again {
		assert.True(c.t, c.attempt(), "it did not recover")
	}
	assert.True(c.t, c.judge(c.launch("clear")), "the clean-up did not recover")
	if orphans := c.judgeSandboxes(false); slices.Contains(orphans, "old") {
		c.locked(func() { c.breach(8, "the clean-up reported success with the sandboxes %v left", orphans) })
	}
	c.comeToRest()
}

// comeToRest runs only what a node runs by itself, after the boot if there is one.
func (c *trial) comeToRest() {
	if c.boots || c.rebootAsked() {
		c.locked(func() {
			c.note("the machine boots")
			c.nextBoot()
		})
		c.launch("return")
	}
	daemon := c.launch("restart")
	c.judgeRest(func() {
		if daemon.Exited() { // It has finished a departure on a signal.
			daemon = c.begin("restart")
		}
		if c.object() == nil && !c.hasLeft() {
			c.note("kubelet registers")
			c.register()
		}
	})
}

func (c *trial) conclude() {
	c.over, c.alone = true, true
	for _, a := range c.actors {
		a.Kill()
		assert.NotContains(c.t, a.Log(), "panic")
		c.note("%s, exit %d:\n%s", a, a.Cmd.ProcessState.ExitCode(), a.Log())
	}
	if assert.Empty(c.t, c.breaches); c.t.Failed() {
		c.t.Logf("%s:\n%s", c.trigger, strings.Join(c.story, "\n"))
	}
}
