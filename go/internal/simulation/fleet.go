package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/daemon/agent"
	"slipway/internal/fleet/desk"
	"slipway/internal/fleet/member"
	"slipway/internal/fleet/reboot"
)

const (
	// RollbackWithin is the time that a new system gets on a machine with Rollback.
	RollbackWithin = time.Minute
	// RollTimeout is how long a roll waits for a node.
	RollTimeout = 5 * time.Minute
	// monitorGrace is how long the cluster takes to see that a kubelet has gone.
	monitorGrace = 8 * time.Second

	// A system with one of these in its name has a kubelet that does not start, or no network.
	NoKubelet = "no-kubelet"
	NoNetwork = "no-network"
)

// InFleet returns the options of a node that takes every request, and rolls back.
func InFleet() Options {
	options := Usual()
	options.Accepts, options.Rollback = []member.Word{member.Reboot, member.PowerOff}, true
	return options
}

// Deploy is `colmena apply boot`. A system whose name has "kernel" in it has a new one.
func (m *Machine) Deploy(system reboot.System) {
	m.world.locked(func() {
		m.next = system
		m.world.noteLocked("%s: %s is deployed", m.Name, system.Path)
		if m.deployed != nil {
			fire(m.deployed)
		}
	})
}

// Booted returns the path of the system that it runs.
func (m *Machine) Booted() string { return get(m.world, &m.system).Path }

func (m *Machine) lacks(part string) bool { return strings.Contains(m.system.Path, part) }

// systems is a process's lifecycle.Systems.
type systems struct{ p *Process }

func (s systems) Survey() (found reboot.Systems, err error) {
	s.p.world.locked(func() { found = reboot.Systems{Booted: s.p.on.system, Running: s.p.on.system, Next: s.p.on.next} })
	if found.Next.Path != found.Booted.Path && strings.Contains(found.Next.Path, "kernel") {
		found.Need = reboot.Need{Reason: "the system has a new kernel", Goal: found.Next.Path}
	}
	return found, nil
}

func (s systems) Watch(context.Context) <-chan struct{} {
	deployed := make(chan struct{}, 1)
	s.p.world.locked(func() { s.p.on.deployed = deployed })
	return deployed
}

func (systems) Keep(reboot.System) error { return nil }

func (s systems) SetNext(_ context.Context, system reboot.System) error {
	if !s.p.runs() {
		return errDead
	}
	m := s.p.on
	m.world.locked(func() {
		if left := m.system.Path; slices.Contains(m.rolledBack, left) && m.rolledBackIn != m.boots {
			m.world.breach(10, "%s rolled back from %s a second time", m.Name, left)
		}
		m.rolledBack, m.rolledBackIn = append(m.rolledBack, m.system.Path), m.boots
	})
	m.Deploy(system)
	s.p.risk()
	return nil
}

// startRollback is slipway-rollback.service.
func (m *Machine) startRollback() {
	boots := m.Boots()
	p := m.start("rollback", "", m, func(ctx context.Context, p *Process) error { return p.machine.WatchBoot(ctx, RollbackWithin) })
	m.restart(p, boots, 10*time.Second, func() bool { return p.Err != nil }, m.startRollback)
}

// monitor is the node controller, once a machine has gone down.
func (m *Machine) monitor() {
	m.world.later(monitorGrace, func() {
		var silent bool
		m.world.locked(func() { silent = time.Since(m.reported) >= monitorGrace && (!m.up || m.reportedIn != m.boots) })
		if silent {
			m.world.API.SetReady(m.Name, corev1.ConditionUnknown)
		}
	})
}

// Die turns the machine off until Revive.
func (m *Machine) Die() {
	m.world.locked(func() { m.dead = true })
	m.powerOff()
}

// Revive undoes Die.
func (m *Machine) Revive() {
	var wasDead bool
	if m.world.locked(func() { wasDead, m.dead = m.dead, false }); wasDead {
		m.powerOn(false)
	}
}

// hasQuorum reports whether the API server can work. Without control planes among the machines it always can.
func (w *World) hasQuorum() bool {
	all, up := w.controlPlanes(nil)
	return all == 0 || up > all/2
}

// controlPlanes counts them, and those of them that are up but for one.
func (w *World) controlPlanes(without *Machine) (all, up int) {
	for _, m := range w.machines {
		if m.ControlPlane {
			if all++; m.up && m != without && !m.lacks(NoNetwork) {
				up++
			}
		}
	}
	return all, up
}

// judgeSparing is told of a control plane's reboot by choice. It allows for what the gates could not have seen yet.
func (w *World) judgeSparing(p *Process) {
	m := p.about
	all, up := w.controlPlanes(m)
	for _, other := range w.machines {
		if other.ControlPlane && other != m && time.Since(other.wentDown) < monitorGrace+reaction && !other.up && !other.chose {
			up++
		}
		if draining := other.evictedBy; all == 1 && other != m && draining != nil && !draining.dead && !draining.rebooted && draining.holdsSlot() {
			w.breach(12, "%s took the only API server from the drain of %s", p, other.Name)
		}
	}
	if up < all-1 && up <= all/2 {
		w.breach(12, "%s left %d of %d control planes", p, up, all)
	}
}

// holdsSlot reports whether a process's drain is one that takes turns, and has not been disturbed.
func (p *Process) holdsSlot() bool {
	return p.kind == "reboot" && !p.wasSuspended && p.about.released.Before(p.began) && p.about.upset.Before(p.began) && p.about.shutdown == nil
}

func (m *Machine) atDesk(name string, work func(context.Context, *Process, *desk.Desk) error) *Process {
	return m.start(name, "", m, func(ctx context.Context, p *Process) error {
		following, stop := context.WithCancel(ctx)
		defer stop()
		d, err := desk.Open(following, p.client)
		if err != nil {
			return err
		}
		return work(ctx, p, d)
	})
}

// Roll is `slipway-fleet roll`.
func (m *Machine) Roll() *Process {
	return m.atDesk("roll", func(ctx context.Context, p *Process, d *desk.Desk) (err error) {
		p.Rolled, err = d.Roll(ctx, desk.RollOptions{Selector: labels.Everything(), Timeout: RollTimeout, Planned: func(desk.Plan) {}})
		return err
	})
}

// Down is `slipway-fleet down --yes`.
func (m *Machine) Down() *Process {
	return m.atDesk("down", func(ctx context.Context, _ *Process, d *desk.Desk) error {
		plan, err := d.PlanDown()
		if err != nil {
			return err
		}
		return d.Down(ctx, plan, RollTimeout)
	})
}

// Up is `slipway-fleet up`.
func (m *Machine) Up() *Process {
	return m.atDesk("up", func(ctx context.Context, _ *Process, d *desk.Desk) error {
		_, err := d.Up(ctx, RollTimeout)
		return err
	})
}

// wasAsked is told of a request that a desk leaves on a Node.
func (w *World) wasAsked(node *corev1.Node) {
	request, _ := member.RequestOf(node)
	for _, m := range w.machines {
		if m.Name == node.Name && request != nil && request.Word != member.Report {
			if m.askedIn = request.BootID; request.Word == member.PowerOff {
				m.inPlaceUntil = time.Now().Add(member.RequestLife + agent.PowerOffDelay)
			}
		}
	}
}

// PlayFleet is Play for rolls and timers, on a fleet with control planes, some of which die.
func (w *World) PlayFleet() {
	var nodes []*Machine
	controlPlanes, slots := []int{1, 1, 2, 3, 3}[w.pick(5)], 1+w.pick(2)
	for i := range controlPlanes + 2 + w.pick(2) {
		options := InFleet()
		options.ControlPlane, options.LockSlots, options.Gates.CountNotReady = i < controlPlanes, slots, w.chance(0.3)
		nodes = append(nodes, w.AddNode(fmt.Sprint("n", i), options))
		w.fill(nodes[i])
	}
	desk := w.AddDesk()
	time.Sleep(10 * time.Second) // Each finds its first system healthy.
	flakiness, fragility := []float64{0, 0, 0.02}[w.pick(3)], []float64{0, 0, 0.005}[w.pick(3)]
	w.locked(func() { w.flakiness, w.fragility = flakiness, fragility })

	generation := 0
	deploy := func(kind string) {
		generation++
		for _, m := range nodes {
			m.Deploy(reboot.System{Path: fmt.Sprint(kind, "-", generation), Versions: firstSystem.Versions})
		}
	}
	deploy("kernel")
	for range 3 + w.pick(8) {
		m := nodes[w.pick(len(nodes))]
		everyTimer := func() {
			for _, m := range nodes {
				m.Tick()
			}
		}
		anyAtDesk := func(do func(*Process)) func() {
			return func() {
				for _, p := range desk.processes() {
					do(p)
				}
			}
		}
		actions := []func(){
			func() { desk.Roll() }, func() { desk.Roll() }, func() { desk.Roll() }, everyTimer, func() { m.Tick() }, func() { m.Tick() },
			anyAtDesk((*Process).Kill), anyAtDesk((*Process).Interrupt), func() { desk.Down() }, func() { desk.Up() },
			func() { deploy([]string{"good", "kernel", NoKubelet, NoNetwork}[w.pick(4)]) },
			m.Die, m.Die, m.Revive, m.PowerCut, func() { m.Daemon().Kill() }, func() { m.Shutdown(Reboot) },
			func() { w.API.Unblock(m.Name) }, func() { w.API.Unblock(m.Name) }, func() { w.fill(m) },
		}
		actions[w.pick(len(actions))]()
		time.Sleep(w.upTo([]time.Duration{time.Second, 15 * time.Second, time.Minute}[w.pick(3)]))
	}

	w.Calm()
	for _, m := range nodes {
		m.Revive()
		w.API.Unblock(m.Name)
	}
	w.Rest()
	w.finishRoll(desk, nodes)
}

// finishRoll shows that a fleet at rest can be rolled, whatever went before, and that no taint is left then.
func (w *World) finishRoll(desk *Machine, nodes []*Machine) {
	if len(w.Breaches()) > 0 {
		return
	}
	data := w.API.Data()
	delete(data, "paused")
	w.API.SetData(data)
	for _, m := range nodes {
		m.Deploy(reboot.System{Path: "last", Versions: firstSystem.Versions})
	}
	time.Sleep(time.Second)
	err := desk.Roll().Wait()
	for _, m := range nodes {
		if node := m.Node(); m.Booted() != "last" || len(node.Spec.Taints) > 0 || node.Annotations[member.RequestAnnotation] != "" {
			err = errors.Join(err, fmt.Errorf("%s runs %s, with the taints %v", m.Name, m.Booted(), node.Spec.Taints))
		}
	}
	if err != nil {
		w.locked(func() { w.breach(10, "the last roll: %v", err) })
	}
	w.Rest()
}

var firstSystem = reboot.System{Path: "first", Versions: reboot.Versions{Kubelet: "1.34.3", APIServer: "1.34.3", Etcd: "3.6.0"}}
