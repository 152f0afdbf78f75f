package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/daemon"
	"slipway/internal/daemon/notice"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/kube"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/cordon"
)

const (
	// reaction is how long a daemon may take to learn that a reason to leave has ended.
	reaction = 3 * time.Second
	// lastCall is the most before a deadline that a blocked pod may be deleted: its grace period, kubelet's margin,
	// and the time kept back for a hook and for the Node's deletion.
	lastCall = (5 + 3 + 3 + 2) * time.Second
	// storageApp is the label of a pod that serves the others' claims.
	storageApp = "rook-ceph-osd"
)

// departure is a request's reboot command, and the boot in which it began.
type departure struct{ request, boot string }

// account is what the referee knows of a machine. It never reads the program's own account for this.
type account struct {
	// forcedUntil is when a shutdown or a notice last stood, and advisedUntil when advice did.
	forcedUntil, advisedUntil time.Time
	// due is the earliest time that a notice has named since there was none, and ends says that one was for good.
	due  time.Time
	ends bool
	// upset is when a process was last killed or an operator interfered, and overridden when one put the node back to work.
	upset, overridden, hurried, released, daemonStarted time.Time
	// inPlaceUntil is until when a command has asked for pods to stay.
	inPlaceUntil time.Time
	// retired is when it last gave up its slot because it will not be back, which a desk cannot know.
	retired time.Time
	// departed are the reboot commands that have begun.
	departed []departure
	// maintained says that `lock take` has succeeded, and mayMaintain that it was killed in the act.
	maintained, mayMaintain bool
	// mayHold says that `drain` or `leave` has cordoned the Node.
	mayHold        bool
	deletedByAdmin bool
	// inEffect are the hooks that have begun and are not undone, each with the boot in which it succeeded, if it did.
	inEffect map[string]string
	// checkPassed and healthPassed are the boots in which each check last passed.
	checkPassed, healthPassed string
	// askedIn is the boot for which a desk last left a request.
	askedIn string
	// wentDown is when it last did, and chose says that this was a reboot by choice.
	wentDown time.Time
	chose    bool
	// evictedBy is the process that last evicted one of its pods.
	evictedBy *Process
	// rolledBack are the systems that it has rolled back from, the last in the boot rolledBackIn.
	rolledBack   []string
	rolledBackIn int
}

func (w *World) breach(rule int, format string, args ...any) {
	w.breaches = append(w.breaches, fmt.Sprintf("rule %d: ", rule)+fmt.Sprintf(format, args...))
	w.noteLocked("BREACH of %s", w.breaches[len(w.breaches)-1])
}

// Breaches returns the breaches of the safety rules so far.
func (w *World) Breaches() []string { return get(w, &w.breaches) }

// Disturb tells the referee of a pod that a test has placed, which no running command can be held to.
func (m *Machine) Disturb() { m.world.locked(func() { m.upset = time.Now() }) }

// listed takes note of the provider's new list, while the machine still has the old one.
func (m *Machine) listed(notices []notice.Notice) {
	for _, old := range m.notices {
		if old.Advice {
			m.advisedUntil = time.Now()
		} else {
			m.forcedUntil = time.Now()
		}
	}
	for _, n := range notices {
		if due := m.booted.Add(n.Due - time.Second); !n.Advice && (m.due.IsZero() || due.Before(m.due)) {
			m.due = due
		}
		m.ends = m.ends || n.Ends
	}
}

// recently allows for a daemon that was not running when a reason ended.
func (m *Machine) recently(ended time.Time) bool {
	return !ended.IsZero() && (time.Since(ended) < reaction || time.Since(m.daemonStarted) < reaction)
}

func (m *Machine) forced() bool {
	return m.shutdown != nil || m.recently(m.forcedUntil) || slices.ContainsFunc(m.notices, func(n notice.Notice) bool { return !n.Advice })
}

// mayDrain reports whether a process has a reason of its own to empty a node.
func (p *Process) mayDrain() bool {
	if m := p.about; p == m.daemon {
		return m.forced() || len(m.notices) > 0 || m.recently(m.advisedUntil) || m.askedIn == m.boot.ID()
	}
	return p.kind == lifecycle.Drain || p.kind == lifecycle.Reboot || p.kind == lifecycle.Leave
}

func (w *World) judgeWrite(write kubetest.Write) {
	found, ours := w.processes.Load(write.Client)
	if !ours {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	switch p := found.(*Process); write.Verb {
	case kubetest.UpdateLock:
		w.noteLocked("%s writes the lock: %s %s", p, write.NewData["lock"], write.NewData["slots"])
		w.judgeLock(p, parseLock(write.Data), parseLock(write.NewData))
	case kubetest.UpdateStatus:
		if status := member.StatusOf(write.NewNode); status != nil {
			w.noteLocked("%s publishes: %s %s %+v", p, status.Activity, status.Detail, status.Answer)
		}
	case kubetest.UpdateNode:
		if p.about.Name != write.Node.Name {
			w.noteLocked("%s leaves on %s: %s %v", p, write.Node.Name, write.NewNode.Annotations[member.RequestAnnotation], write.NewNode.Spec.Taints)
			w.wasAsked(write.NewNode)
			return
		}
		w.noteLocked("%s sets the cordon to %t: %v", p, write.NewNode.Spec.Unschedulable, write.NewNode.Annotations["slipway/cordon"])
		w.judgeCordon(p, write.Node, write.NewNode)
	case kubetest.DeleteNode:
		w.noteLocked("%s deletes the Node", p)
		w.judgeDeletion(p, write)
	default:
		w.noteLocked("%s: %s %s", p, write.Verb, write.Pod.Name)
		p.about.evictedBy = p
		w.judgePodRemoval(p, write)
	}
}

func isForeign(node *corev1.Node) bool {
	return len(node.ManagedFields) > 0 && node.ManagedFields[0].Manager != kube.Manager
}

func (w *World) judgeCordon(p *Process, before, after *corev1.Node) {
	m := p.about
	mark, _ := cordon.Marked(before)
	switch lifts := before.Spec.Unschedulable && !after.Spec.Unschedulable; {
	case after.Spec.Unschedulable && !before.Spec.Unschedulable && !p.mayDrain():
		w.breach(1, "%s cordoned the Node without a reason", p)
	case !lifts:
	case isForeign(before):
		w.breach(3, "%s lifted the administrator's cordon", p)
	case strings.Contains(p.name, "/uncordon") || strings.Contains(p.name, "/join"):
	case mark.Held():
		w.breach(3, "%s lifted a cordon that an operator had asked for", p)
	case p.on == m && mark.BootID != m.boot.ID() && mark.BootID != m.boot.Kernel && len(m.UncordonChecks) > 0 && m.checkPassed != m.boot.ID():
		w.breach(10, "%s lifted the cordon of an earlier boot before its check had passed", p)
	}
	if mark, _ := cordon.Marked(after); mark.Held() && !m.mayHold {
		if m.mayHold = p.kind == lifecycle.Drain || p.kind == lifecycle.Leave; !m.mayHold {
			w.breach(10, "%s set a cordon that lasts", p)
		}
	}
}

func (w *World) judgeDeletion(p *Process, write kubetest.Write) {
	m := p.about
	byDaemon := p == m.daemon && m.forced() && (m.Delete == daemon.DeleteAlways || (m.ends && m.Delete != daemon.DeleteNever))
	switch {
	case p.kind != lifecycle.Leave && !byDaemon:
		w.breach(1, "%s deleted the Node, which nobody had asked it to", p)
	case p.kind != lifecycle.Leave && isForeign(write.Node):
		w.breach(3, "%s deleted a Node with the administrator's cordon", p)
	case len(write.Pods) > 0 || !write.Node.Spec.Unschedulable:
		w.breach(4, "%s deleted a Node that was not cordoned and empty", p)
	}
	m.maintained = m.maintained && !m.ends // Others may free the slot of a machine that is gone.
}

func (w *World) judgePodRemoval(p *Process, write kubetest.Write) {
	m := p.about
	due := m.due
	if s := m.shutdown; s != nil && (due.IsZero() || s.began.Add(DrainTimeout).Before(due)) {
		due = s.began.Add(DrainTimeout)
	}
	switch {
	case write.Pod.Spec.NodeName != m.Name:
		w.breach(9, "%s removed another node's pod", p)
	case !p.mayDrain():
		w.breach(1, "%s removed pod %s without a reason", p, write.Pod.Name)
	case m.shutdown != nil && m.shutdown.ending == Abrupt && time.Since(m.shutdown.began) > reaction:
		w.breach(1, "%s removed pod %s in a power-off in place", p, write.Pod.Name)
	case write.Pod.Labels["app"] == storageApp && (p != m.daemon || !m.forced()) && slices.ContainsFunc(write.Pods, hasClaim):
		w.breach(11, "%s removed storage before its user, although the machine could have stayed", p)
	case write.Verb != kubetest.DeletePod:
	case p != m.daemon || !m.forced():
		w.breach(5, "%s broke a budget, although the machine could have stayed", p)
	// A shutdown that is cancelled and begun again at once looks like one to the daemon.
	case time.Until(due) > lastCall && m.hurried.IsZero() && time.Since(m.forcedUntil) > DrainTimeout:
		w.breach(5, "%s broke a budget %s before the deadline", p, time.Until(due))
	}
}

func hasClaim(pod *corev1.Pod) bool { return len(pod.Spec.Volumes) > 0 }

func (w *World) judgeLock(p *Process, before, after lock.Record) {
	m := p.about
	holders := map[string]int{}
	for _, holder := range after.Holders {
		if holders[holder.Group]++; holders[holder.Group] > holder.Slots {
			w.breach(10, "%s made %d holders of %d slots", p, holders[holder.Group], holder.Slots)
		}
	}
	if after.Holder(m.Name) != nil || p.on != m {
		return
	}
	if m.disk.HasLeft() || (m.shutdown != nil && m.shutdown.ending.powersOff()) {
		m.retired = time.Now()
	}
	earlier := before.Holder(m.Name).Has(func(purpose lock.Purpose) bool {
		// A desk can name the boot before, which kubelet last reported, for a reboot that never comes.
		wentDown := func(d departure) bool { return d.request == purpose.Request && d.boot != m.boot.ID() }
		return purpose.For == lock.Reboot && purpose.BootID != m.boot.ID() && purpose.BootID != m.boot.Kernel && slices.ContainsFunc(m.departed, wentDown)
	})
	if earlier && len(m.HealthCommands) > 0 && m.healthPassed != m.boot.ID() && !m.disk.HasLeft() {
		w.breach(10, "%s gave back the slot of a node that has not come back healthy", p)
	}
}

// judgeCommand is told of a shell command that begins.
func (w *World) judgeCommand(p *Process, line string) {
	m := p.about
	if line == Check || line == Health || line == Gate {
		return
	}
	slot, pods := m.Slot(), m.Pods()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.noteLocked("%s runs %q", p, line)
	m.commands = append(m.commands, line)
	undisturbed := m.released.Before(p.began) && m.upset.Before(p.began) && !p.wasSuspended && (p.on == m || m.retired.Before(p.began))
	rollsBack := strings.Contains(p.name, "/rollback")
	if line == RebootCommand && m.ControlPlane && !rollsBack && !p.wasSuspended && m.shutdown == nil {
		m.chose = true
		w.judgeSparing(p)
	}
	switch {
	case line == RebootCommand && rollsBack:
	case line == RebootCommand && undisturbed && (slot == nil || (len(pods) > 0 && !p.machine.Rules.AllInPlace)):
		w.breach(10, "%s rebooted with the slot %v and the pods %v", p, slot, pods)
	case line == RebootCommand && slot != nil:
		m.departed = append(m.departed, departure{slot.Purposes[len(slot.Purposes)-1].Request, m.boot.ID()})
	case line == RebootCommand:
	case strings.HasPrefix(line, "undo "):
		if hook := strings.TrimPrefix(line, "undo "); m.inEffect[hook] != "" {
			m.inEffect[hook] = begun
		}
	case m.inEffect[line] == m.boot.ID():
		w.breach(10, "%s ran the hook %s, which is in effect", p, line)
	default:
		m.inEffect[line] = begun
	}
}

// begun marks a hook that may be partly in effect.
const begun = "begun"

// succeeded is told of a shell command that has.
func (m *Machine) succeeded(p *Process, line string) {
	switch hook, undoes := strings.CutPrefix(line, "undo "); {
	case line == Check:
		m.checkPassed = m.boot.ID()
	case line == Gate:
	case line == Health:
		m.healthPassed = m.boot.ID()
	case line == m.RebootCommand:
		p.rebooted = true
	case undoes:
		delete(m.inEffect, hook)
	case p.resumed == nil && m.world.fragility == 0: // Or its process may die before it has stored that.
		m.inEffect[hook] = m.boot.ID()
	}
}

func (w *World) judgeClearing(m *Machine, orphans []string) {
	node := m.Node()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if node != nil && slices.Contains(orphans, string(node.UID)) {
		w.breach(2, "%s cleared a sandbox of its present Node", m.Name)
	}
	m.sandboxes = slices.DeleteFunc(slices.Clone(m.sandboxes), func(uid types.UID) bool { return slices.Contains(orphans, string(uid)) })
}

func (w *World) judgeShutdown(m *Machine, s *shutdown, timedOut bool) {
	pods := m.Pods()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	m.forcedUntil = time.Now()
	undisturbed := !m.NoDaemon && m.upset.Before(s.began.Add(-reaction)) && w.closing.Err() == nil
	if timedOut && undisturbed {
		w.breach(7, "%s held up its shutdown past every deadline", m.Name)
	}
	if len(pods) > 0 && undisturbed && w.disturbed.Before(s.began) && m.hurried.Before(s.began) && m.inPlaceUntil.Before(s.began) {
		w.breach(6, "%s went down with the pods %v, which nothing had told", m.Name, pods)
	}
}

// judgeExit holds a command that has ended by itself to its word.
func (w *World) judgeExit(p *Process) {
	m := p.about
	pods, node, slot := m.Pods(), m.Node(), m.Slot()
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if limit := LockTimeout + 3*DrainTimeout + time.Minute; p.kind != "" && !p.wasSuspended && time.Since(p.began) > limit {
		w.breach(7, "%s outlasted every deadline", p)
	}
	undisturbed := m.upset.Before(p.began) && m.released.Before(p.began) && !p.wasSuspended
	switch {
	case p.Err != nil:
	case p.kind == lifecycle.Maintenance:
		if m.maintained, m.mayMaintain = slot != nil && m.released.Before(p.began) && !m.deletedByAdmin && (node != nil || !m.ends), true; slot == nil && undisturbed {
			w.breach(8, "%s reported success without a slot", p)
		}
	case p.kind == lifecycle.Drain && undisturbed && len(pods) > 0:
		w.breach(8, "%s reported success with the pods %v", p, pods)
	case p.kind == lifecycle.Leave && undisturbed && (node != nil || m.kubelet):
		w.breach(8, "%s reported success, but the Node or kubelet is there", p)
	case p.kind == lifecycle.Reboot && !p.rebooted && m.shutdown == nil && !m.recently(m.forcedUntil) && !p.wasSuspended:
		w.breach(8, "%s reported success, but the machine is not going", p)
	}
}
