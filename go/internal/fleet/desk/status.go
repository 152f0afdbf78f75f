package desk

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/printable"
)

// The states of a node, besides its own activities.
const (
	Current    = "current"
	Outdated   = "outdated"
	RolledBack = "rolled-back"
	Rebooting  = "rebooting"
	Off        = "off"
	NotReady   = "not-ready"
	Silent     = "silent"
	Unknown    = "unknown"
	Absent     = "absent"
)

// Status is the whole fleet's.
type Status struct {
	Nodes []NodeStatus `json:"nodes"`
	// Paused is why no node may reboot.
	Paused string `json:"paused,omitempty"`
	// LockError is why nothing is known of slots.
	LockError string `json:"lockError,omitempty"`
	// Stale is why the rest may be out of date.
	Stale string `json:"stale,omitempty"`
}

// NodeStatus is one node's. What cannot be known of it is left out.
type NodeStatus struct {
	Name  string `json:"name"`
	State string `json:"state"`
	// Detail is why it is in that state, or what it waits for.
	Detail       string `json:"detail,omitempty"`
	Ready        bool   `json:"ready"`
	Cordoned     bool   `json:"cordoned"`
	Ignored      bool   `json:"ignored,omitempty"`
	ControlPlane bool   `json:"controlPlane"`
	Group        string `json:"group,omitempty"`
	Kubelet      string `json:"kubelet,omitempty"`
	Slipway      string `json:"slipway,omitempty"`

	Booted reboot.System `json:"booted,omitzero"`
	Next   reboot.System `json:"next,omitzero"`
	// NeedsReboot is why a roll would reboot it.
	NeedsReboot string `json:"needsReboot,omitempty"`
	RolledBack  string `json:"rolledBack,omitempty"`
	// Slot is what it holds one for, and Queued says that it waits for one.
	Slot      string    `json:"slot,omitempty"`
	SlotSince time.Time `json:"slotSince,omitzero"`
	Queued    bool      `json:"queued,omitempty"`
}

// Status describes the nodes that a selector matches, and the holders of a slot that have no Node.
func (f *Fleet) Status(selector labels.Selector) Status {
	status := Status{Nodes: []NodeStatus{}, Paused: printable.Line(f.Lock.Paused)}
	if f.Away != nil {
		status.Stale = "the API server does not answer"
	}
	if f.LockErr != nil {
		status.LockError = f.LockErr.Error()
	}
	for _, m := range f.Select(selector) {
		status.Nodes = append(status.Nodes, f.Describe(m.Name))
	}
	for _, holder := range f.Lock.Holders {
		if _, exists := f.Members[holder.Node]; !exists {
			status.Nodes = append(status.Nodes, f.Describe(holder.Node))
		}
	}
	return status
}

// Describe describes one node, which need not have a Node.
func (f *Fleet) Describe(name string) NodeStatus {
	m, exists := f.Members[name]
	holder := f.Lock.Holder(name)
	node := NodeStatus{
		Name: name, Ready: m.IsReady(), Cordoned: m.Cordoned, Ignored: m.IsIgnored(), ControlPlane: m.IsControlPlane(),
		Group: m.Group(), Kubelet: m.Kubelet,
		Queued: slices.ContainsFunc(f.Lock.Queue, func(w lock.Waiter) bool { return w.Node == name }),
	}
	if holder != nil {
		node.Slot, node.SlotSince, node.Group = holder.Uses(), holder.Since, holder.Group
	}
	// Of a node that is not Ready, the daemon's last word may be newer than kubelet's.
	if s := m.Status; s != nil && (m.IsCurrent() || !m.IsReady()) {
		node.Slipway, node.Booted, node.Next, node.NeedsReboot, node.RolledBack = s.Version, s.Booted, s.Next, s.Why(), s.RolledBack
	}
	if node.State, node.Detail = Absent, "it has no Node at present"; exists {
		node.State, node.Detail = stateOf(m, holder, node.Queued)
	}
	node.State, node.Detail = printable.Line(node.State), printable.Line(node.Detail)
	return node
}

func stateOf(m member.Member, holder *lock.Holder, queued bool) (state, detail string) {
	s := m.Status
	switch {
	case m.IsOutOfService():
		return Off, "it is out of service"
	case !m.IsReady():
		return stateOfUnready(m, holder)
	case s == nil:
		return stateOfMute(m, holder, queued)
	case !m.IsCurrent() && holder.Has(lock.Purpose.IsReboot):
		return stateOfRebooting(m, holder)
	case !m.IsCurrent():
		return Silent, "its daemon has not spoken in this boot, or is of an earlier release"
	case s.Activity == member.GoingDown:
		return Rebooting, s.Detail
	case s.Activity != member.Idle:
		return string(s.Activity), s.Detail
	case s.RolledBack != "":
		return RolledBack, s.RolledBack
	case s.Fault != "":
		return Unknown, s.Fault
	case s.IsOutdated():
		return Outdated, s.Why()
	case m.Cordoned:
		return Current, "someone else has cordoned it"
	case slices.ContainsFunc(m.Taints, isAnyRolls):
		return Current, "it still has a roll's taint, which the next roll removes"
	}
	return Current, ""
}

func stateOfUnready(m member.Member, holder *lock.Holder) (state, detail string) {
	switch {
	case m.Mark.Reason == member.DownReason:
		return Off, "it went down with the cluster"
	case holder.Has(lock.Purpose.IsReboot):
		return stateOfRebooting(m, holder)
	case m.Ready == corev1.ConditionFalse:
		return NotReady, "kubelet says so"
	}
	return Silent, "kubelet has stopped reporting"
}

// stateOfRebooting is for a holder of which kubelet and the daemon have not both spoken in a new boot.
func stateOfRebooting(m member.Member, holder *lock.Holder) (state, detail string) {
	switch {
	case m.Status != nil && m.Status.NotRolledBack != "":
		return string(member.Unhealthy), m.Status.NotRolledBack
	case m.Status != nil && !holder.Has(func(p lock.Purpose) bool { return p.BootID == m.Status.BootID }):
		return string(member.Returning), "it has booted, but kubelet has not reported it Ready"
	case m.IsReady():
		return string(member.Returning), "it has booted, but its daemon has not spoken"
	}
	return Rebooting, "it is not back yet"
}

// stateOfMute is for a node that publishes nothing. The first release still shows in the lock and in its cordon.
func stateOfMute(m member.Member, holder *lock.Holder, queued bool) (state, detail string) {
	const mute = "no Slipway, or one too old to tell of its systems"
	switch {
	case holder.Has(lock.Purpose.IsReboot):
		return Rebooting, cmp.Or(holder.Problem, mute)
	case queued:
		return string(member.Waiting), "for a slot; " + mute
	case m.Mark.Reason != "":
		return Unknown, fmt.Sprintf("cordoned for a %s; %s", m.Mark.Reason, mute)
	}
	return Unknown, mute
}
