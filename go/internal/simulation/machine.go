package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/daemon"
	"slipway/internal/daemon/agent"
	"slipway/internal/daemon/notice"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/boot"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// DrainTimeout is that of every daemon and command.
const DrainTimeout = 30 * time.Second

// Machine is a node's machine, or a desk, which has no Node and no daemon.
type Machine struct {
	Name string
	Options
	world *World
	disk  *state.Memory

	up      bool
	boots   int
	boot    boot.Boot
	booted  time.Time
	started int
	running []*Process
	daemon  *Process
	kubelet bool
	// sandboxes are named after the Node that each was started under.
	sandboxes []types.UID
	events    []string

	shutdown *shutdown
	// inhibited says that a shutdown would wait. systemd keeps that across a restart of the daemon.
	inhibited bool
	notices   []notice.Notice
	noticed   chan []notice.Notice
	// broken are the shell commands that fail, and hanging those that never end.
	broken, hanging map[string]bool
	// commands are the shell commands that have begun, in order.
	commands []string

	// system is the one that it has booted, and next the one that it will.
	system, next reboot.System
	deployed     chan struct{}
	// dead says that nothing switches it on.
	dead bool
	// reported is when kubelet last registered, and reportedIn in which boot.
	reported   time.Time
	reportedIn int

	account
}

// Options are a machine's configuration.
type Options struct {
	lifecycle.Settings
	Delete daemon.DeletePolicy
	// NoDaemon leaves the commands to themselves.
	NoDaemon bool
	Accepts  []member.Word
	Rollback bool
}

// The shell commands that a machine knows. Any other does nothing.
const (
	RebootCommand = "reboot"
	Check         = "check"
	Health        = "health"
	// PowerOffCall and RestartCall are no commands, but they can hang like one.
	PowerOffCall = "power-off"
	RestartCall  = "restart"
	Gate         = "gate"
)

// Usual returns the options of a node in the fleet lock, with a hook at each point and a check of each kind.
func Usual() Options {
	return Options{Delete: daemon.DeleteTerminating, Settings: lifecycle.Settings{
		APIPatience: 15 * time.Second, LockGroup: "workers", LockSlots: 1, RebootCommand: RebootCommand, KubeletUnit: "kubelet",
		Rules:          drain.Rules{StuckAfter: drain.DefaultStuckAfter},
		UncordonChecks: []string{Check}, HealthCommands: []string{Health},
		Hooks: []lifecycle.Hook{
			{Name: "before", When: lifecycle.BeforeCordon, Run: "before", Undo: "undo before", Timeout: 3 * time.Second},
			{Name: "after", When: lifecycle.AfterDrain, Run: "after", Undo: "undo after", Timeout: 3 * time.Second},
		},
	}}
}

func (w *World) add(name string, options Options) *Machine {
	options.ShutdownDeletes = options.Delete == daemon.DeleteAlways
	m := &Machine{Name: name, Options: options, world: w, disk: new(state.Memory), broken: map[string]bool{}, hanging: map[string]bool{}}
	m.inEffect, m.next = map[string]string{}, firstSystem
	w.locked(func() { w.machines = append(w.machines, m) })
	return m
}

// AddNode boots a machine, whose Node is Ready when this returns.
func (w *World) AddNode(name string, options Options) *Machine {
	m := w.add(name, options)
	m.powerOn(false)
	time.Sleep(kubeletStartup + time.Second)
	return m
}

// AddDesk returns an operator's own machine.
func (w *World) AddDesk() *Machine {
	m := w.add("desk", Options{NoDaemon: true})
	m.up, m.boot, m.booted = true, boot.Boot{Kernel: "desk"}, time.Now()
	return m
}

const kubeletStartup = 2 * time.Second

func (m *Machine) powerOn(soft bool) {
	var stays bool
	m.world.locked(func() {
		if stays = m.dead || m.up; stays {
			return
		}
		m.boots++
		m.system, m.chose = m.next, false
		if m.up = m.world.closing.Err() == nil; soft {
			m.boot.SoftReboots, m.boot.SoftRebooted = m.boot.SoftReboots+1, time.Now()
		} else {
			m.boot, m.booted = boot.Boot{Kernel: fmt.Sprint(m.Name, "-boot-", m.boots)}, time.Now()
		}
		m.world.noteLocked("%s boots as %s", m.Name, m.boot.ID())
	})
	if stays {
		return
	}
	if m.ControlPlane {
		m.world.API.Interrupt()
	}
	m.StartKubelet()
	if m.Rollback {
		m.startRollback()
	}
	if !m.NoDaemon {
		m.startDaemon()
		m.startReturn()
	}
}

func (m *Machine) powerOff() {
	var running []*Process
	m.world.locked(func() {
		running, m.up, m.kubelet, m.inhibited, m.shutdown = slices.Clone(m.running), false, false, false, nil
		m.wentDown = time.Now()
		m.world.noteLocked("%s is off", m.Name)
	})
	if m.monitor(); m.ControlPlane {
		m.world.API.Interrupt()
	}
	for _, p := range running {
		p.Kill()
	}
}

// PowerCut turns the machine off at once, and on again a little later.
func (m *Machine) PowerCut() {
	if get(m.world, &m.up) {
		m.powerOff()
		m.world.later(3*time.Second, func() { m.powerOn(false) })
	}
}

func (m *Machine) forget(p *Process) {
	m.running = slices.DeleteFunc(m.running, func(other *Process) bool { return other == p })
}

// inThisBoot does something later, unless the machine has gone down or is stopping its units by then.
func (m *Machine) inThisBoot(delay time.Duration, do func()) {
	boots := get(m.world, &m.boots)
	m.world.later(delay, func() {
		still := false
		if m.world.locked(func() { still = m.up && m.boots == boots && (m.shutdown == nil || !m.shutdown.stopping) }); still {
			do()
		}
	})
}

// StartKubelet starts kubelet or restarts it, unless the node has left.
func (m *Machine) StartKubelet() {
	runs := !m.disk.HasLeft()
	m.world.locked(func() { m.kubelet = runs && !m.lacks(NoKubelet) && !m.lacks(NoNetwork) })
	m.inThisBoot(kubeletStartup, func() {
		if !get(m.world, &m.kubelet) {
			return
		}
		m.world.API.Register(m.Name, get(m.world, &m.boot).Kernel)
		if node := m.Node(); node != nil {
			m.world.locked(func() {
				m.reported, m.reportedIn = time.Now(), m.boots
				if m.deletedByAdmin = false; !slices.Contains(m.sandboxes, node.UID) {
					m.sandboxes = append(m.sandboxes, node.UID)
				}
			})
		}
	})
}

// Node returns the machine's Node, or nil.
func (m *Machine) Node() *corev1.Node { return m.world.API.Node(m.Name) }

// Cordoned reports whether the Node exists and is.
func (m *Machine) Cordoned() bool {
	node := m.Node()
	return node != nil && node.Spec.Unschedulable
}

// Pods returns the names of its pods.
func (m *Machine) Pods() []string { return m.world.API.PodNames(m.Name) }

// Slot returns its slot in the fleet lock, or nil.
func (m *Machine) Slot() *lock.Holder { return m.world.Lock().Holder(m.Name) }

// Boots returns how often it has booted.
func (m *Machine) Boots() int { return get(m.world, &m.boots) }

// HasLeft reports whether kubelet is kept from starting.
func (m *Machine) HasLeft() bool { return m.disk.HasLeft() }

// Events returns the reasons of the Events about its Node.
func (m *Machine) Events() []string { return get(m.world, &m.events) }

// Commands returns the shell commands that were begun for its Node, but for the checks.
func (m *Machine) Commands() []string { return get(m.world, &m.commands) }

// Break makes a shell command fail, or work again.
func (m *Machine) Break(command string, broken bool) {
	m.world.locked(func() {
		m.broken[command] = broken
		m.world.noteLocked("%s: %q is broken: %t", m.Name, command, broken)
	})
}

// Hang makes a shell command run until its limit, or end again.
func (m *Machine) Hang(command string, hangs bool) {
	m.world.locked(func() { m.hanging[command] = hangs })
}

// Uptime returns the machine's clock.
func (m *Machine) Uptime() time.Duration { return time.Since(get(m.world, &m.booted)) + time.Second }

// View returns its stored state.
func (m *Machine) View() state.View {
	store := state.Store{Medium: m.disk, Scope: state.Scope{Node: m.Name, BootID: get(m.world, &m.boot).ID(), Clock: m.Uptime}}
	view, _ := store.View() // Memory does not fail.
	return view
}

// Daemon returns the daemon's present process.
func (m *Machine) Daemon() *Process { return get(m.world, &m.daemon) }

// startDaemon is scuttle.service, which is always restarted.
func (m *Machine) startDaemon() {
	noticed := make(chan []notice.Notice, 1)
	m.world.locked(func() {
		m.noticed, m.daemonStarted = noticed, time.Now()
		noticed <- m.notices
	})
	boots := m.Boots()
	p := m.start("daemon", "", m, func(ctx context.Context, p *Process) error {
		m.world.locked(func() { m.daemon = p })
		return daemon.Run(ctx, daemon.Config{
			Machine: p.machine, Init: systemd{p}, Sandboxes: runtime{p}, CheckKubeconfig: func() error { return nil },
			Drain: true, Delete: m.Delete, DrainTimeout: DrainTimeout, ShutdownOnly: true, Notices: noticed,
			Agent: agent.Config{Version: "test", Accepts: m.Accepts, LockTimeout: LockTimeout, DrainTimeout: DrainTimeout},
		})
	})
	m.restart(p, boots, time.Second, func() bool { return true }, m.startDaemon)
}

// startReturn is slipway-return.service, which is restarted when it fails, and by the deploy that has stopped it.
func (m *Machine) startReturn() {
	boots := m.Boots()
	p := m.start("return", "", m, func(ctx context.Context, p *Process) error {
		if err := p.machine.ReturnSlot(ctx); err != nil {
			return err
		}
		p.machine.AwaitRecovery(ctx)
		return ctx.Err()
	})
	m.restart(p, boots, 10*time.Second, func() bool { return p.Err != nil }, m.startReturn)
}

func (m *Machine) restart(p *Process, boots int, delay time.Duration, wanted func() bool, start func()) {
	m.world.activity.Go(func() {
		if <-p.ended; wanted() && m.Boots() == boots {
			m.inThisBoot(delay, start)
		}
	})
}

// Notices returns what the provider lists.
func (m *Machine) Notices() []notice.Notice { return slices.Clone(get(m.world, &m.notices)) }

// SetNotices changes what the provider lists.
func (m *Machine) SetNotices(notices ...notice.Notice) {
	m.world.locked(func() {
		m.world.noteLocked("%s: the provider lists %+v", m.Name, notices)
		m.listed(notices)
		m.notices = notices
		select {
		case <-m.noticed:
		default:
		}
		if m.noticed != nil {
			m.noticed <- notices
		}
	})
}

// Until waits for something in steps of a tenth of a second, and reports whether it came within a time.
func (w *World) Until(limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); {
		if time.Since(start) > limit || !retry.Sleep(w.closing, 100*time.Millisecond) {
			return false
		}
	}
	return true
}
