package simulation

import (
	"fmt"
	"time"

	"slipway/internal/daemon"
	"slipway/internal/daemon/notice"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

// Play makes a small fleet, does random things to it, and lets it come to rest. The seed fixes what is done and
// when. The order in which goroutines run at one instant can still differ from run to run.
func (w *World) Play() {
	slots := 1 + w.pick(2)
	var nodes []*Machine
	for i := range 2 + w.pick(2) {
		options := Usual()
		options.LockSlots = slots
		options.Delete = []daemon.DeletePolicy{daemon.DeleteTerminating, daemon.DeleteTerminating, daemon.DeleteNever, daemon.DeleteAlways}[w.pick(4)]
		if w.chance(0.4) {
			options.Hooks, options.UncordonChecks = nil, nil
		}
		if w.chance(0.25) {
			options.DrainDelay = 4 * time.Second
		}
		nodes = append(nodes, w.AddNode(fmt.Sprint("n", i), options))
		w.fill(nodes[i])
	}
	desk := w.AddDesk()
	flakiness, fragility := []float64{0, 0, 0.02, 0.15}[w.pick(4)], []float64{0, 0.005, 0.03}[w.pick(3)]
	w.locked(func() { w.flakiness, w.fragility = flakiness, fragility })

	for range 3 + w.pick(10) {
		m := nodes[0] // Most trouble comes from several things on one node.
		if w.chance(0.35) {
			m = nodes[w.pick(len(nodes))]
		}
		w.act(m, desk)
		time.Sleep(w.upTo([]time.Duration{100 * time.Millisecond, 2 * time.Second, 15 * time.Second}[w.pick(3)]))
	}

	w.Calm()
	w.Rest()
}

// fill gives a node that takes pods some, as a scheduler would.
func (w *World) fill(m *Machine) {
	if node := m.Node(); node == nil || node.Spec.Unschedulable || len(m.Pods()) > 0 {
		return
	}
	m.Disturb()
	w.API.AddPod(m.Name, m.Name+"-web")
	if w.chance(0.5) {
		w.API.AddPod(m.Name, m.Name+"-db", kubetest.Blocked, kubetest.WithClaim)
	}
	if w.chance(0.25) {
		w.API.AddPod(m.Name, m.Name+"-osd", kubetest.Labelled("app", storageApp))
	}
}

func (w *World) act(m, desk *Machine) {
	anyProcess := func(do func(*Process)) {
		if running := append(m.processes(), desk.processes()...); len(running) > 0 {
			do(running[w.pick(len(running))])
		}
	}
	interrupt := func(p *Process) {
		if p == p.on.Daemon() { // A shutdown finds none until it has been restarted.
			p.on.Disturb()
		}
		p.Interrupt()
	}
	run := func(kind state.Kind) func() { return func() { m.Run(kind) } }
	warn := func(n notice.Notice) {
		n.Due = m.Uptime() + w.upTo(2*DrainTimeout)
		m.SetNotices(n)
	}
	actions := []func(){
		run(lifecycle.Drain), run(lifecycle.Drain), run(lifecycle.Leave), run(lifecycle.Maintenance),
		run(lifecycle.Reboot), run(lifecycle.Reboot), func() { m.Tick() }, func() { m.Tick() }, func() { m.PowerOff() },
		func() { desk.RunFor(m, []state.Kind{lifecycle.Drain, lifecycle.Reboot}[w.pick(2)]) },
		func() { m.Uncordon() }, func() { m.Join() }, func() { m.Hurry() }, m.Release,

		func() { anyProcess((*Process).Kill) }, func() { anyProcess((*Process).Kill) },
		func() { anyProcess(interrupt) }, func() { anyProcess(interrupt) },
		func() {
			anyProcess(func(p *Process) {
				if p.kind != "" {
					p.Suspend()
					w.later(w.upTo(2*state.Lease), p.Resume)
				}
			})
		},

		func() { m.Shutdown(Ending(w.pick(4))) }, func() { m.Shutdown(Reboot) }, m.CancelShutdown, m.CancelShutdown, m.PowerCut,
		func() { warn(notice.Notice{ID: "maintenance", What: "maintenance"}) },
		func() { warn(notice.Notice{ID: "termination", What: "termination", Ends: true}) },
		func() {
			m.SetNotices(notice.Notice{ID: fmt.Sprint("advice ", w.pick(2)), What: "advice", Advice: true})
		},
		func() { m.SetNotices() },

		func() { m.SetCordon(true) }, func() { m.SetCordon(false) },
		func() {
			m.DeleteNode()
			m.inThisBoot(w.upTo(20*time.Second), m.StartKubelet)
		},
		func() { w.fill(m) }, func() { w.API.Unblock(m.Name) },
		func() { m.Break(w.anyCommand(), true) }, func() { m.Break(w.anyCommand(), true) }, func() { m.Hang(w.anyCommand(), true) },
		func() {
			w.SetOutage(Outage(1 + w.pick(4)))
			w.later(w.upTo(2*DrainTimeout), func() { w.SetOutage(None) })
		},
	}
	actions[w.pick(len(actions))]()
}

func (w *World) anyCommand() string {
	return []string{RebootCommand, Check, Health, "before", "after", "undo before", "undo after"}[w.pick(7)]
}
