package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/cordon"
)

const (
	// restLimit covers a wait for a slot, a drain, a reboot that never comes, and a boot, several times over, and the
	// cordon of a `down` that was killed.
	restLimit = 45 * time.Minute
	// quietTime is how long a world at rest must ask the API server nothing.
	quietTime = 30 * time.Second
)

// Calm ends every fault, and every reason to leave but an operator's.
func (w *World) Calm() {
	w.locked(func() { w.flakiness, w.fragility = 0, 0 })
	w.SetOutage(None)
	for _, m := range w.machines {
		m.SetNotices()
		w.locked(func() {
			clear(m.broken)
			clear(m.hanging)
		})
		for _, p := range m.processes() {
			p.Resume()
		}
	}
}

func (m *Machine) processes() (running []*Process) {
	m.world.locked(func() { running = slices.Clone(m.running) })
	return running
}

// Rest calms the world and waits until it has come to rest. What is left then is a breach of rule 10.
func (w *World) Rest() {
	w.Calm()
	var left []string
	for start := time.Now(); time.Since(start) < restLimit && retry.Sleep(w.closing, 5*time.Second); {
		if left = w.leftovers(); len(left) > 0 {
			continue
		}
		before := w.Requests()
		retry.Sleep(w.closing, quietTime)
		if left = w.leftovers(); len(left) == 0 && w.Requests() == before {
			return
		}
		left = append(left, "the API server is still being asked")
	}
	w.locked(func() {
		for _, leftover := range left {
			w.breach(10, "%s", leftover)
		}
	})
}

func (w *World) leftovers() (left []string) {
	record := w.Lock()
	if len(record.Queue) > 0 {
		left = append(left, fmt.Sprint("the line has ", record.Queue))
	}
	for _, m := range w.machines {
		for _, leftover := range m.leftovers(record.Holder(m.Name)) {
			left = append(left, m.Name+" "+leftover)
		}
	}
	return left
}

func (m *Machine) leftovers(slot *lock.Holder) (left []string) {
	node, view, hasLeft := m.Node(), m.View(), m.HasLeft()
	m.world.mutex.Lock()
	defer m.world.mutex.Unlock()
	add := func(wrong bool, format string, args ...any) {
		if wrong {
			left = append(left, fmt.Sprintf(format, args...))
		}
	}
	add(!m.up || m.shutdown != nil, "is not up")
	for _, p := range m.running {
		add(p != m.daemon, "still runs %s", p)
	}
	if m.boots == 0 { // A desk.
		return left
	}

	held := hasLeft
	if node != nil {
		mark, marked := cordon.Marked(node)
		held = held || (mark.Held() && node.Spec.Unschedulable)
		add(marked && !mark.Held(), "has the mark %+v", mark)
		add(node.Annotations[member.RequestAnnotation] != "" && !m.NoDaemon, "has the request %s", node.Annotations[member.RequestAnnotation])
		add(!held && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type != corev1.NodeReady && c.Type != corev1.NodeMaintenancePlanned
		}), "has the conditions %v", node.Status.Conditions)
		for key := range node.Annotations {
			add(strings.HasPrefix(key, lifecycle.AnnouncementPrefix), "has the annotation %s", key)
		}
		add(marked && !node.Spec.Unschedulable && !m.NoDaemon, "is out of load balancers")
		add(!marked && node.Spec.Unschedulable && !isForeign(node), "has a cordon of ours without a mark")
	}
	add(node == nil && !hasLeft && !m.deletedByAdmin, "has lost its Node")
	add(hasLeft && (node != nil || m.kubelet), "has half left")
	add(!hasLeft && !m.kubelet, "has no kubelet")
	add(len(m.inEffect) > 0 && !held && node != nil, "has the hooks %v in effect", slices.Sorted(maps.Keys(m.inEffect)))

	forMaintenance := func(p lock.Purpose) bool { return p.For == lock.Maintenance }
	// A node without a Node has not come back, which is a reason.
	add(node != nil && slot.Has(func(p lock.Purpose) bool { return !forMaintenance(p) }), "has the slot %+v", slot)
	add(slot.Has(forMaintenance) && !m.mayMaintain, "has a slot for a maintenance that never began")
	add(!slot.Has(forMaintenance) && m.maintained, "has lost its slot for maintenance")
	for _, request := range view.Requests {
		add(node != nil || hasLeft, "has the request %+v", *request)
	}
	return left
}
