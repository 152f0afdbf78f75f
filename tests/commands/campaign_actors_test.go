package commands

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"slipway/tests/lab"
)

// role is one way to run the program.
type role struct {
	words []string
	mandate
	// It has done its work if it exits with code and has printed claim.
	code  int
	claim string
}

var roles = map[string]role{
	"drain":  {words: []string{"drain"}, mandate: mandate{leaving: true, holds: true}},
	"leave":  {words: []string{"leave", "--lock-group=default"}, mandate: mandate{leaving: true, holds: true, forGood: true}},
	"reboot": {words: []string{"reboot", "--reboot-command=true"}, mandate: mandate{leaving: true}},
	"failing reboot": {
		words: []string{"reboot", "--reboot-command=false"}, mandate: mandate{leaving: true}, code: 1, claim: "--reboot-command failed",
	},
	"lock take": {words: []string{"lock take"}},
	"uncordon":  {words: []string{"uncordon"}},
	"signal":    {words: []string{"scuttle"}, mandate: mandate{leaving: true, regardless: true}},
	"notice": {
		words: []string{"scuttle", "--shutdown-only", "--platform=aws"}, mandate: mandate{leaving: true, regardless: true}, claim: "was ready to go",
	},
	"restart": {words: []string{"scuttle", "--shutdown-only"}},
	"clear":   {words: []string{"clear-pods"}},
	"return":  {words: []string{"lock return"}},
}

// actor is one process of a trial.
type actor struct {
	*lab.Process
	role
	name     string
	number   int
	requests atomic.Int64
}

func (a *actor) String() string { return fmt.Sprintf("%s #%d", a.name, a.number) }

func (c *trial) regardless() bool { return roles[c.trigger].regardless }

// begin starts a process, whose number is in its server's address. The caller holds the mutex.
func (c *trial) begin(name string, flags ...string) *actor {
	a := &actor{role: roles[name], name: name, number: len(c.actors)}
	flags = slices.Concat(a.words[1:], flags, []string{"--kubeconfig", lab.WriteKubeconfig(c.t, fmt.Sprint(c.relay.URL, "/", a.number), c.CA.Cert, c.credential)})
	if name == "notice" {
		flags = append(flags, "--metadata-url", c.metadata.URL)
	}
	if name == "restart" && c.trigger == "signal" { // It resumes what an earlier daemon began.
		a.mandate = roles["signal"].mandate
	}
	c.note("%s starts", a)
	a.Process = c.clock.Start(c.t, c.command(a.words[0], flags...))
	c.actors = append(c.actors, a)
	return a
}

func (c *trial) launch(name string, flags ...string) (a *actor) {
	c.locked(func() { a = c.begin(name, flags...) })
	return a
}

// judge waits for a process, and reports whether it claims to have done its work.
func (c *trial) judge(a *actor) (succeeded bool) {
	succeeded = c.judgeDeparture(a.Process, a.mandate, a.code, a.claim)
	c.locked(func() {
		code := a.Cmd.ProcessState.ExitCode()
		c.note("%s exits %d", a, code)
		if code == 0 && a.code != 0 {
			c.breach(8, "%s reported success", a)
		}
		if a.name == "lock take" { // One that was killed may have got its slot.
			c.mustKeepSlot, c.mayKeepSlot = c.mustKeepSlot || code == 0, c.mayKeepSlot || code <= 0
		}
	})
	return succeeded
}

var outcomeLine = regexp.MustCompile(`was ready to go|The departure of Node`)

// attempt runs the trigger once.
func (c *trial) attempt() (succeeded bool) {
	var a *actor
	c.locked(func() {
		a = c.begin(c.trigger)
		c.main = a
	})
	if a.words[0] == "scuttle" {
		c.await(a.Process, func() bool {
			return a.requests.Load() > 1 && (c.trigger != "notice" || outcomeLine.MatchString(a.Log()))
		})
		a.Signal(syscall.SIGTERM)
	}
	return c.judge(a)
}

// endCompany waits for all that runs beside the trigger, and stops the daemon.
func (c *trial) endCompany() {
	c.locked(func() { c.alone = true })
	if c.aside.Wait(); c.daemon != nil {
		c.daemon.Signal(syscall.SIGTERM)
		c.await(c.daemon.Process, c.daemon.Exited)
	}
}

// rebootAsked reports whether a reboot command may have worked.
func (c *trial) rebootAsked() bool {
	return slices.ContainsFunc(c.actors, func(a *actor) bool { return a.name == "reboot" && strings.Contains(a.Log(), "Rebooting") })
}
