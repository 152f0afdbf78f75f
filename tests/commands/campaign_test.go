package commands

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

var seeds = flag.Int("seeds", 18, "how many seeds TestCampaign runs")

// urgentGrace is the daemon's default timeout, so that a blocked pod with this grace period is due at once.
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
	random   *rand.Rand
	trigger  string
	shutdown bool
	// rate is the share of requests that fail, and mishaps are what happens before the request of a number.
	rate     float64
	mishaps  map[int64]func()
	requests atomic.Int64
	helper   atomic.Pointer[lab.Process]
	clock    lab.Clock
	story    []string

	kubeletStopped atomic.Bool
}

func newTrial(t *testing.T, runtime *lab.Runtime, seed uint64) *trial {
	c := &trial{random: rand.New(rand.NewPCG(seed, 1)), mishaps: map[int64]func(){}}
	c.node, c.runtime, c.owners = makeNode(t), runtime, map[string]types.UID{}
	c.socket, c.patience = runtime.Socket, 3*time.Minute
	c.trigger = []string{"drain", "signal", "restart", "notice", "leave", "signal"}[seed%6]
	c.leaving, c.regardless, c.forGood = c.trigger != "restart", c.trigger == "signal" || c.trigger == "notice", c.trigger == "leave"
	c.rate, c.shutdown = 0.25*c.random.Float64(), c.chance(0.3)

	require.NoError(t, os.Mkdir(c.stateDir, 0o755))
	require.NoError(t, unix.Mount("tmpfs", c.stateDir, "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { assert.NoError(t, unix.Unmount(c.stateDir, unix.MNT_DETACH)) })

	c.runSandbox(lab.Sandbox{Name: "old"})
	if c.chance(0.2) {
		c.runSandbox(lab.Sandbox{Name: "static", Static: true})
	}
	if c.chance(0.2) {
		c.runSandbox(lab.Sandbox{Name: "graceful-" + c.name, Grace: 60})
	}
	c.expect(0, "node record")
	mishaps := []func(){c.cordon, c.uncordon, c.deleteNode, c.recreate, c.recreate, c.kill, c.kill, c.fillDisk, c.stepClock}
	for range c.random.IntN(4) {
		c.mishaps[1+c.random.Int64N(20)] = mishaps[c.random.IntN(len(mishaps))]
	}
	return c
}

func (c *trial) chance(share float64) bool { return c.random.Float64() < share }

func (c *trial) note(format string, args ...any) {
	c.story = append(c.story, fmt.Sprintf(format, args...))
}

func (c *trial) cordon() {
	if node := c.object(); node != nil && !node.Spec.Unschedulable {
		c.note("the administrator cordons")
		c.setCordon(true)
		c.foreign = true
	}
}

func (c *trial) uncordon() {
	if c.object() != nil {
		c.note("the administrator uncordons")
		c.setCordon(false)
		c.foreign = false
	}
}

func (c *trial) deleteNode() {
	if c.object() != nil {
		c.note("the administrator deletes the Node")
		c.delete()
	}
	c.foreign = false
}

func (c *trial) recreate() {
	c.deleteNode()
	c.note("the Node registers again")
	c.register()
	if !c.kubeletStopped.Load() {
		c.runSandbox(lab.Sandbox{Name: fmt.Sprint("new-", len(c.owners))})
	}
}

func (c *trial) kill() {
	if helper := c.helper.Load(); helper != nil {
		c.note("SIGKILL")
		helper.Signal(syscall.SIGKILL)
	}
}

func (c *trial) fillDisk() {
	c.note("the disk fills")
	assert.ErrorIs(c.t, os.WriteFile(c.stateDir+"/ballast", make([]byte, 1<<20), 0o644), syscall.ENOSPC)
}

// stepClock stays within the certificates' lifetime, outside which the API server is merely unreachable.
func (c *trial) stepClock() {
	ahead := []time.Duration{-50 * time.Minute, 11 * time.Minute, 30 * 24 * time.Hour}[c.random.IntN(3)]
	c.note("the clock is %s ahead", ahead)
	c.clock.Set(ahead)
}

// serve is the proxy.
func (c *trial) serve(w http.ResponseWriter, r *http.Request, api http.Handler) {
	c.mutex.Lock()
	if mishap := c.mishaps[c.requests.Add(1)]; mishap != nil {
		mishap()
	}
	fault, pause := "", time.Duration(c.random.IntN(300))*time.Millisecond
	if c.chance(c.rate) {
		fault = []string{"401", "404", "410", "429", "500", "refuse", "delay", "cut", "cut"}[c.random.IntN(9)]
		if c.chance(0.02) {
			fault = "drop"
		}
	}
	c.note("%s %s %s", r.Method, r.URL, fault)
	c.mutex.Unlock()

	switch code, _ := strconv.Atoi(fault); {
	case code != 0:
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "10")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": %d, "reason": %q}`,
			code, map[int]string{401: "Unauthorized", 404: "NotFound", 410: "Expired", 429: "TooManyRequests"}[code])
		return
	case fault == "drop":
		<-r.Context().Done()
		return
	case fault == "refuse":
		panic(http.ErrAbortHandler)
	case fault == "delay":
		time.Sleep(pause)
	}
	if r.URL.Query().Has("watch") {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		if fault == "cut" {
			defer time.AfterFunc(pause, cancel).Stop()
		}
		api.ServeHTTP(w, r.WithContext(ctx))
		return
	}
	answer := func() *httptest.ResponseRecorder {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		return c.pass(r, api)
	}()
	if fault == "cut" {
		panic(http.ErrAbortHandler)
	}
	relay(w, answer)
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
		if c.blockedPod("urgent", grace(urgentGrace)); !c.regardless {
			later = append(later, func() { c.openBudget("urgent") })
		}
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

var outcomeLine = regexp.MustCompile(`was ready to go|The departure of Node`)

// attempt runs the trigger once, and reports whether the helper claims success.
func (c *trial) attempt(metadata *lab.Metadata) (succeeded bool) {
	before := c.requests.Load()
	args := map[string][]string{
		"drain": {"drain"}, "leave": {"leave"}, "signal": {"scuttle"}, "restart": {"scuttle", "--shutdown-only"},
		"notice": {"scuttle", "--shutdown-only", "--platform=aws", "--metadata-url", metadata.URL},
	}[c.trigger]
	helper := c.clock.Start(c.t, c.command(args[0], args[1:]...))
	c.helper.Store(helper)
	if args[0] == "scuttle" {
		c.await(helper, func() bool {
			return c.requests.Load() > before+1 && (c.trigger != "notice" || outcomeLine.MatchString(helper.Log()))
		})
		helper.Signal(syscall.SIGTERM)
	}
	succeeded = c.judgeDeparture(helper, map[string]string{"notice": "was ready to go"}[c.trigger])

	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.note("exit %d:\n%s", helper.Cmd.ProcessState.ExitCode(), helper.Log())
	assert.NotContains(c.t, helper.Log(), "panic")
	return succeeded
}

// calm ends the faults.
func (c *trial) calm() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.note("calm")
	c.rate, c.mishaps = 0, nil
	require.NoError(c.t, os.RemoveAll(c.stateDir+"/ballast"))
}

func (c *trial) clear(flags ...string) (code int) {
	helper := c.clock.Start(c.t, c.command("clear-pods", flags...))
	code = helper.Wait(c.t)
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.note("clear-pods %v, exit %d:\n%s", flags, code, helper.Log())
	return code
}

func (c *trial) play() {
	metadata := lab.StartMetadata(c.t, "127.0.0.1:0")
	metadata.Set(lab.AWSSpot, lab.SpotNotice("terminate", urgentGrace*time.Second))
	var world sync.WaitGroup
	for _, step := range c.populate() {
		delay := time.Duration(c.random.IntN(1500)) * time.Millisecond
		world.Go(func() {
			time.Sleep(delay)
			step()
		})
	}
	c.interpose(c.serve)
	defer func() {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if assert.Empty(c.t, c.breaches); c.t.Failed() {
			c.t.Logf("%s:\n%s", c.trigger, strings.Join(c.story, "\n"))
		}
	}()

	succeeded := false
	for try := 0; try < 2 && !succeeded; try++ {
		succeeded = c.attempt(metadata)
	}
	world.Wait()
	c.kubeletStopped.Store(true)
	c.clear("--shutdown="+strconv.FormatBool(c.shutdown), "--api-patience=3s", "--kubelet-stopped")
	c.judgeSandboxes(c.shutdown)

	// Once the faults end, the next try must finish the work. Commands rightly refuse a Node that does not exist.
	if c.calm(); !succeeded && (c.object() != nil || c.regardless) {
		assert.True(c.t, c.attempt(metadata), "it did not recover")
	}
	assert.Zero(c.t, c.clear(), "the clean-up did not recover")
	if orphans := c.judgeSandboxes(false); slices.Contains(orphans, "old") {
		c.breach(8, "the clean-up reported success with the sandboxes %v left", orphans)
	}
}
