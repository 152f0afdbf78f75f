package simulation

import (
	"context"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

// LockTimeout is how long commands wait for a slot.
const LockTimeout = 90 * time.Second

// Run starts the command of a kind of request.
func (m *Machine) Run(kind state.Kind) *Process { return m.RunFor(m, kind) }

// RunFor is Run with --node.
func (m *Machine) RunFor(node *Machine, kind state.Kind) *Process {
	return m.request(node, kind, flags{})
}

// Tick is the timer's `slipway reboot --if-needed`, with a need.
func (m *Machine) Tick() *Process { return m.request(m, lifecycle.Reboot, flags{unattended: true}) }

// RebootInPlace is `slipway reboot --stop-all-in-place`.
func (m *Machine) RebootInPlace() *Process {
	m.world.locked(func() { m.inPlaceUntil = time.Now().Add(DrainTimeout) })
	return m.request(m, lifecycle.Reboot, flags{allInPlace: true})
}

type flags struct{ unattended, allInPlace bool }

func (m *Machine) request(node *Machine, kind state.Kind, given flags) *Process {
	return m.start(string(kind), kind, node, func(ctx context.Context, p *Process) (err error) {
		if _, err := kube.Node(ctx, p.machine.Cluster); err != nil {
			return err
		}
		p.machine.Rules.AllInPlace = p.machine.Rules.AllInPlace || given.allInPlace
		now := p.machine.Store.Clock()
		request := state.Request{Kind: kind, Why: "a test asked", Deadline: now + DrainTimeout, Evict: true, Delete: kind == lifecycle.Leave}
		if request.Unattended = given.unattended; kind == lifecycle.Reboot || kind == lifecycle.Maintenance {
			request.Deadline, request.Timeout = now+LockTimeout, DrainTimeout
		}
		p.Result, err = p.machine.Do(ctx, request)
		return err
	})
}

// PowerOff is `slipway power-off`.
func (m *Machine) PowerOff() *Process {
	return m.start("power-off", "", m, func(ctx context.Context, p *Process) (err error) {
		m.world.locked(func() { m.upset, m.inPlaceUntil = time.Now(), time.Now().Add(DrainTimeout) })
		now := p.machine.Store.Clock()
		p.Result, err = p.machine.Do(ctx, state.Request{Kind: lifecycle.PowerOff, Deadline: now + DrainTimeout, StopBy: now + DrainTimeout/2})
		return err
	})
}

// Uncordon is `slipway uncordon`.
func (m *Machine) Uncordon() *Process {
	return m.start("uncordon", "", m, func(ctx context.Context, p *Process) error {
		m.world.locked(func() { m.upset, m.overridden = time.Now(), time.Now() })
		if _, err := kube.Node(ctx, p.machine.Cluster); err != nil {
			return err
		}
		_, err := p.machine.Uncordon(ctx)
		return err
	})
}

// Join is `slipway join`, without its wait.
func (m *Machine) Join() *Process {
	return m.start("join", "", m, func(ctx context.Context, p *Process) error {
		m.world.locked(func() { m.upset, m.overridden = time.Now(), time.Now() })
		found, err := p.machine.Cluster.Lookup(ctx, m.Name)
		if err != nil {
			return err
		}
		return p.machine.Join(ctx, found.Node)
	})
}

// Hurry is `slipway hurry`.
func (m *Machine) Hurry() *Process {
	return m.start("hurry", "", m, func(_ context.Context, p *Process) error {
		m.world.locked(func() { m.hurried = time.Now() })
		_, err := p.machine.Store.Hurry()
		return err
	})
}

// BackOutFor is what any later command for a Node does first, like `slipway reboot --if-needed` with no need.
func (m *Machine) BackOutFor(node *Machine) *Process {
	return m.start("back-out", "", node, func(ctx context.Context, p *Process) error { return p.machine.BackOut(ctx) })
}

// Release is `slipway lock release`, from anywhere.
func (m *Machine) Release() {
	m.world.locked(func() {
		m.maintained, m.released = false, time.Now()
		m.world.noteLocked("%s: an operator releases its slot", m.Name)
	})
	if _, err := lock.Release(context.Background(), m.world.API.Client(m.Name), m.Name); err != nil {
		panic(err)
	}
}

// SetCordon is `kubectl cordon` or `kubectl uncordon`.
func (m *Machine) SetCordon(cordoned bool) {
	m.world.locked(func() {
		m.upset = time.Now()
		m.world.noteLocked("%s: an administrator sets the cordon to %t", m.Name, cordoned)
	})
	m.world.API.SetCordon(m.Name, cordoned)
}

// DeleteNode is `kubectl delete node`.
func (m *Machine) DeleteNode() {
	m.world.locked(func() {
		m.upset, m.deletedByAdmin, m.maintained, m.released = time.Now(), true, false, time.Now()
		m.world.noteLocked("%s: an administrator deletes the Node", m.Name)
	})
	m.world.API.RemoveNode(m.Name)
}
