package commands

import (
	"fmt"
	"syscall"
	"time"

	"slipway/tests/lab"
)

// planMishaps chooses what else happens to the node, and before which of its requests.
func (c *trial) planMishaps() {
	plan := func(most int, choices ...func()) {
		for range c.random.IntN(most + 1) {
			c.mishaps[1+c.random.Int64N(20)] = choices[c.random.IntN(len(choices))]
		}
	}
	plan(3, c.cordon, c.uncordon, c.deleteNode, c.recreate, c.recreate, c.fill, c.stepClock, c.killConnections)
	plan(2, c.signal(syscall.SIGKILL), c.signal(syscall.SIGKILL), c.signal(syscall.SIGINT), c.signal(syscall.SIGHUP), c.suspend(), c.restartDaemon)
	plan(2, c.overlap("drain"), c.overlap("leave"), c.overlap("failing reboot"), c.overlap("lock take"), c.overlap("uncordon"))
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

func (c *trial) fill() {
	c.note("the disk fills")
	c.fillDisk()
}

// stepClock stays within the certificates' lifetime, outside which the API server is merely unreachable.
func (c *trial) stepClock() {
	ahead := []time.Duration{-50 * time.Minute, 11 * time.Minute, 30 * 24 * time.Hour}[c.random.IntN(3)]
	c.note("the clock is %s ahead", ahead)
	c.clock.Set(ahead)
}

func (c *trial) killConnections() {
	c.note("the open connections go dead")
	c.relay.forget()
}

func (c *trial) send(a *actor, signal syscall.Signal) {
	if a != nil && !a.Exited() {
		c.note("%s gets the signal %q", a, signal)
		a.Signal(signal)
	}
}

func (c *trial) signal(signal syscall.Signal) func() { return func() { c.send(c.main, signal) } }

// suspend lasts a moment, or until the process has lost its turn, or seldom until a command's request has lapsed.
func (c *trial) suspend() func() {
	pause := c.pause(time.Second)
	if c.chance(0.05) {
		pause += 31 * time.Second
	} else if c.chance(0.4) {
		pause += 5 * time.Second
	}
	return func() {
		if a := c.main; !c.alone {
			c.send(a, syscall.SIGSTOP)
			c.after(pause, func() { c.locked(func() { c.send(a, syscall.SIGCONT) }) })
		}
	}
}

// restartDaemon is a crash or a deploy of the daemon beside a command. A trigger's own is restarted by the next try.
func (c *trial) restartDaemon() {
	last := c.daemon
	if last == nil || c.alone {
		return
	}
	c.daemon = nil
	c.send(last, []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM}[c.random.IntN(2)])
	c.aside.Go(func() {
		c.await(last.Process, last.Exited)
		c.locked(func() { c.daemon = c.begin("restart") })
	})
}

// overlap starts a second command, which is abandoned half of the time.
func (c *trial) overlap(role string) func() {
	abandoned, pause := c.chance(0.5), c.pause(time.Second)
	signal := []syscall.Signal{syscall.SIGINT, syscall.SIGHUP, syscall.SIGKILL}[c.random.IntN(3)]
	return func() {
		if c.alone {
			return
		}
		second := c.begin(role)
		c.aside.Go(func() { c.judge(second) })
		if abandoned {
			c.after(pause, func() { c.locked(func() { c.send(second, signal) }) })
		}
	}
}
