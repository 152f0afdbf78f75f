package simulation

import (
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"time"

	"slipway/internal/host/retry"
	"slipway/internal/host/shell"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/identity"
)

// inhibitLimit is logind's, as the modules set it.
const inhibitLimit = DrainTimeout + 30*time.Second

// Ending is how a shutdown ends.
type Ending int

// The endings. A machine that is powered off is turned on again later.
const (
	Reboot Ending = iota
	SoftReboot
	PowerOff
	// PastLogind is a reboot that waits for no inhibitor.
	PastLogind
	// Abrupt is a power-off that waits for none.
	Abrupt
)

func (e Ending) skipsLogind() bool { return e == PastLogind || e == Abrupt }

func (e Ending) powersOff() bool { return e == PowerOff || e == Abrupt }

type shutdown struct {
	ending   Ending
	began    time.Time
	stopping bool
	// released fires when the inhibitor is let go, or the shutdown is cancelled.
	released chan struct{}
}

// Shutdown begins one, and reports false if the machine is off or going already.
func (m *Machine) Shutdown(ending Ending) (begun bool) {
	s := &shutdown{ending: ending, began: time.Now(), released: make(chan struct{}, 1)}
	var waits bool
	m.world.locked(func() {
		if begun = m.up && m.shutdown == nil; !begun {
			return
		}
		m.shutdown, waits = s, m.inhibited && !ending.skipsLogind()
		m.world.noteLocked("%s: a shutdown begins, of the kind %d", m.Name, ending)
		if m.daemon != nil && waits {
			fire(m.daemon.wake)
		}
	})
	if begun {
		m.world.activity.Go(func() { m.carryOut(s, waits) })
	}
	return begun
}

// CancelShutdown is `shutdown -c`, of which logind tells nobody.
func (m *Machine) CancelShutdown() {
	m.world.locked(func() {
		if s := m.shutdown; s != nil && !s.stopping {
			m.shutdown, m.forcedUntil = nil, time.Now()
			m.world.noteLocked("%s: the shutdown is cancelled", m.Name)
			fire(s.released)
		}
	})
}

func (m *Machine) carryOut(s *shutdown, waits bool) {
	w := m.world
	timedOut := false
	if waits {
		select {
		case <-s.released:
		case <-w.closing.Done():
		case <-time.After(inhibitLimit):
			timedOut = true
		}
	}
	var commands []*Process
	var daemon *Process
	w.locked(func() {
		if s.stopping = m.shutdown == s; s.stopping {
			commands, daemon = slices.Clone(m.running), m.daemon
		}
	})
	if !s.stopping {
		return
	}

	// The commands' units are ordered after the daemon's, so they stop first.
	commands = slices.DeleteFunc(commands, func(p *Process) bool { return p == daemon })
	for _, p := range commands {
		p.Interrupt()
	}
	w.Until(2*time.Second, func() bool { return !slices.ContainsFunc(commands, func(p *Process) bool { return !p.Ended() }) })
	if daemon != nil {
		daemon.Interrupt()
		timedOut = !w.Until(inhibitLimit, daemon.Ended) || timedOut
	}
	if get(w, &m.shutdown) != s { // The power was cut meanwhile.
		return
	}
	w.judgeShutdown(m, s, timedOut)
	m.powerOff()
	w.later(map[bool]time.Duration{true: 20 * time.Second}[s.ending.powersOff()]+3*time.Second, func() { m.powerOn(s.ending == SoftReboot) })
}

// systemd is the daemon's Init.
type systemd struct{ p *Process }

// ShutdownChanged is where a daemon that was killed ends, since only its main loop calls it.
func (s systemd) ShutdownChanged() <-chan struct{} {
	if !s.p.runs() {
		s.p.Err = errDead
		goruntime.Goexit()
	}
	return s.p.wake
}

func (s systemd) with(do func(*Machine)) {
	s.p.world.locked(func() {
		if !s.p.dead {
			do(s.p.on)
		}
	})
}

func (s systemd) ShuttingDown(context.Context) (begun, known bool) {
	s.with(func(m *Machine) {
		begun, known = m.shutdown != nil && !m.shutdown.ending.skipsLogind(), true
		m.inhibited = m.inhibited || !begun
	})
	return begun, known
}

func (s systemd) LetShutdownGo() {
	s.with(func(m *Machine) {
		if m.inhibited = false; m.shutdown != nil {
			fire(m.shutdown.released)
		}
	})
}

func (s systemd) Stopping(context.Context) (stopping bool, err error) {
	err = errDead
	s.with(func(m *Machine) { stopping, err = m.shutdown != nil && m.shutdown.stopping, nil })
	return stopping, err
}

func (s systemd) Rebooting(context.Context) (rebooting bool, err error) {
	err = errDead
	s.with(func(m *Machine) { rebooting, err = m.shutdown != nil && !m.shutdown.ending.powersOff(), nil })
	return rebooting, err
}

func (systemd) IsDown(context.Context, string) (bool, error) { return false, nil }

func (systemd) ActiveSince(context.Context, string) (time.Time, bool) { return time.Time{}, false }

func (systemd) Ready() {}

func (systemd) Alive() {}

func (systemd) AliveInterval() time.Duration { return time.Hour }

// host is a process's lifecycle.Host.
type host struct{ p *Process }

func (host) Status(string) {}

func (h host) Reboot(context.Context) error {
	return errors.New("every machine here has a reboot command")
}

// PowerOff overtakes a shutdown that logind is still delaying.
func (h host) PowerOff(_ context.Context, limit time.Duration) error {
	var hangs bool
	if h.p.world.locked(func() { hangs = h.p.on.hanging[PowerOffCall] }); hangs {
		time.Sleep(limit)
	}
	if !h.p.runs() {
		return errDead
	}
	h.p.on.CancelShutdown()
	if !h.p.on.Shutdown(Abrupt) {
		return errors.New("the transaction is destructive")
	}
	return nil
}

func (h host) GoingDown(context.Context) bool { return get(h.p.world, &h.p.on.shutdown) != nil }

func (h host) RestartUnit(context.Context, string) error {
	var hangs bool
	if h.p.world.locked(func() { hangs = h.p.on.hanging[RestartCall] }); hangs {
		time.Sleep(DrainTimeout)
	}
	if !h.p.runs() {
		return errDead
	}
	h.p.world.note("%s restarts kubelet", h.p)
	h.p.on.StartKubelet()
	return nil
}

func (h host) StopUnit(context.Context, string) error {
	if !h.p.runs() {
		return errDead
	}
	h.p.world.locked(func() {
		h.p.on.kubelet = false
		h.p.world.noteLocked("%s stops kubelet", h.p)
	})
	return nil
}

func (h host) IsStopped(context.Context, string) bool { return !get(h.p.world, &h.p.on.kubelet) }

func (h host) Shell(ctx context.Context, command shell.Command) error {
	p, m, w := h.p, h.p.about, h.p.world
	if !p.runs() || ctx.Err() != nil {
		return errors.Join(errDead, ctx.Err())
	}
	w.judgeCommand(p, command.Line)
	p.risk()
	var broken, hangs bool
	w.locked(func() { broken, hangs = m.broken[command.Line], m.hanging[command.Line] })
	takes := w.upTo(300 * time.Millisecond)
	if hangs {
		takes = command.Timeout
	}
	switch finished := retry.Sleep(ctx, takes); {
	case get(w, &p.dead) || !finished:
		return errors.Join(errDead, ctx.Err())
	case broken || hangs:
		return errors.New("exit status 1")
	case command.Line == RebootCommand && !m.Shutdown(Reboot):
		return errors.New("there is already a shutdown in progress")
	}
	w.locked(func() { m.succeeded(p, command.Line) })
	return nil
}

// runtime is the daemon's Sandboxes. It removes what the record says is a former Node's.
type runtime struct{ p *Process }

func (r runtime) List(context.Context) (ids []string, err error) {
	for _, uid := range get(r.p.world, &r.p.on.sandboxes) {
		ids = append(ids, string(uid))
	}
	return ids, nil
}

func (r runtime) ClearReplaced(ctx context.Context) error {
	store := r.p.machine.Store
	found, err := r.p.machine.Cluster.Lookup(ctx, store.Node)
	if err != nil || found.Node == nil {
		return err
	}
	var orphans []string
	err = store.UpdateRecord(func(record *state.Node) *state.Node {
		if record == nil || record.UID != found.Node.UID {
			return record
		}
		orphans = identity.RemainsOf(record, found).Sandboxes
		return identity.Forget(record)
	})
	r.p.world.judgeClearing(r.p.on, orphans)
	return err
}

func (runtime) StopAll(context.Context, time.Duration) error { return nil }
