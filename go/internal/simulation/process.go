package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"slipway/internal/fleet/desk"
	"slipway/internal/host/boot"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

var errDead = errors.New("the process is dead")

// Process is one run of the program. Once it is killed, nothing that its goroutines do has any effect.
type Process struct {
	// Result and Err are set once it has ended by itself.
	Result lifecycle.Result
	Rolled desk.Result
	Err    error

	world *World
	// on is the machine that it runs on, and about the one whose Node it is about.
	on, about *Machine
	name      string
	// kind is its request's, if it is a command with one.
	kind    state.Kind
	began   time.Time
	machine *lifecycle.Machine
	client  *kubetest.Client
	signal  context.CancelFunc
	ended   chan struct{}
	// wake is fired when logind has something to say.
	wake chan struct{}

	dead bool
	// resumed is closed at SIGCONT, and nil while it is not suspended.
	resumed      chan struct{}
	wasSuspended bool
	releases     []func()
	// rebooted says that its reboot command has worked.
	rebooted bool
}

func (p *Process) String() string { return p.name }

// start runs a program, unless the machine is off. It must not be called with the world's mutex.
func (m *Machine) start(name string, kind state.Kind, about *Machine, program func(context.Context, *Process) error) *Process {
	w := m.world
	ctx, cancel := context.WithCancel(context.Background())
	p := &Process{world: w, on: m, about: about, kind: kind, began: time.Now(), signal: cancel, ended: make(chan struct{}), wake: make(chan struct{}, 1)}
	client := w.API.Client(about.Name)
	client.Network = func(ctx context.Context, verb kubetest.Verb, send func() error) error {
		return w.carry(ctx, p, verb, send)
	}
	p.client = client
	w.processes.Store(client, p)

	var current boot.Boot
	var booted time.Time
	w.locked(func() {
		m.started++
		p.name, p.dead, current, booted = fmt.Sprintf("%s/%s-%d", m.Name, name, m.started), !m.up, m.boot, m.booted
		if m.up {
			m.running = append(m.running, p)
			w.noteLocked("%s starts, about %s", p, about.Name)
		}
	})
	scope := state.Scope{Node: about.Name, Place: state.Here, BootID: current.ID(), Clock: func() time.Duration { return time.Since(booted) + time.Second }}
	settings := about.Settings
	if about != m {
		scope.Place, settings.Hooks, settings.UncordonChecks = state.Elsewhere, nil, nil
	}
	p.machine = &lifecycle.Machine{
		Settings: settings, Store: &state.Store{Medium: disk{m.disk, p}, Scope: scope}, Cluster: client, Host: host{p}, Boot: current, Notifier: p,
		Systems: systems{p},
	}
	w.activity.Go(func() {
		defer close(p.ended)
		defer cancel()
		defer p.exit()
		if p.runs() {
			if err := program(ctx, p); p.runs() {
				p.Err = err
				w.note("%s ends: %v", p, err)
				w.judgeExit(p)
				return
			}
		}
		p.Err = errDead
	})
	return p
}

// Notify implements the lifecycle's notifier.
func (p *Process) Notify(event notify.Event) {
	p.world.locked(func() {
		if !p.dead {
			p.about.events = append(p.about.events, event.Reason)
			p.world.noteLocked("%s: %s", p, event.Message)
		}
	})
}

// runs waits while the process is suspended, and reports whether it is alive.
func (p *Process) runs() bool {
	for {
		p.world.mutex.Lock()
		resumed, dead := p.resumed, p.dead
		p.world.mutex.Unlock()
		if resumed == nil || dead {
			return !dead
		}
		<-resumed
	}
}

// risk follows each action of a process. It is where a crash does the most harm.
func (p *Process) risk() {
	switch w := p.world; {
	case !w.chance(get(w, &w.fragility)):
	case p.kind != "" && w.chance(0.3):
		p.Suspend()
		w.later(w.upTo(2*state.Lease), p.Resume)
	default:
		p.Kill()
	}
}

// exit drops the process's locks, as the kernel does.
func (p *Process) exit() {
	var releases []func()
	p.world.locked(func() {
		p.dead, releases, p.releases = true, p.releases, nil
		p.on.forget(p)
	})
	for _, release := range releases {
		release()
	}
}

// Kill is SIGKILL.
func (p *Process) Kill() {
	p.world.locked(func() {
		if !p.dead {
			p.world.noteLocked("%s is killed", p)
			p.on.upset = time.Now()
		}
	})
	p.exit()
	p.Resume()
	p.signal()
	fire(p.wake)
}

// Interrupt is SIGTERM, Ctrl-C, or the loss of the terminal.
func (p *Process) Interrupt() {
	p.world.note("%s is interrupted", p)
	p.signal()
}

// Suspend is SIGSTOP.
func (p *Process) Suspend() {
	p.world.locked(func() {
		if p.resumed == nil && !p.dead {
			p.resumed, p.wasSuspended = make(chan struct{}), true
			p.world.noteLocked("%s is suspended", p)
		}
	})
}

// Resume is SIGCONT.
func (p *Process) Resume() {
	p.world.locked(func() {
		if p.resumed != nil {
			close(p.resumed)
			p.resumed = nil
			p.world.noteLocked("%s is resumed", p)
		}
	})
}

// Wait returns the process's error once it has ended.
func (p *Process) Wait() error {
	<-p.ended
	return p.Err
}

// Ended reports whether it has.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func fire(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// disk is a machine's state directory as one process reaches it.
type disk struct {
	*state.Memory
	p *Process
}

func (d disk) Load() (state.State, error) {
	if !d.p.runs() {
		return state.State{}, errDead
	}
	return d.Memory.Load()
}

func (d disk) Update(change func(*state.State)) error {
	if !d.p.runs() {
		return errDead
	}
	kept := false
	err := d.Memory.Update(func(s *state.State) {
		if change(s); d.p.world.Tamper != nil {
			d.p.world.Tamper(s)
		}
		for _, r := range s.Requests {
			kept = kept || (r.Kind == lifecycle.Maintenance && !r.Over && r.Step == "keep" && !r.Owing(state.OwesSlot))
		}
	})
	if kept {
		d.p.world.locked(func() { d.p.about.mayMaintain = true })
	}
	d.p.risk()
	return err
}

func (d disk) Own(owner string, now time.Duration) (release func()) {
	release = d.Memory.Own(owner, now)
	dead := false
	d.p.world.locked(func() { d.p.releases, dead = append(d.p.releases, release), d.p.dead })
	if dead {
		release()
	}
	return release
}

func (d disk) Beat(owner string, now time.Duration) {
	if d.p.runs() {
		d.Memory.Beat(owner, now)
	}
}

func (d disk) SetLeft(left bool) error {
	if !d.p.runs() {
		return errDead
	}
	defer d.p.risk()
	d.p.world.note("%s sets left to %t", d.p, left)
	return d.Memory.SetLeft(left)
}
