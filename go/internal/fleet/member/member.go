// Package member is what a Node shows the fleet: the status that its daemon publishes there, and the request that an
// operator's machine leaves there. Both are annotations, since kubelet's credential may write no other object.
package member

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/lock"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/state"
)

const (
	// IgnoreLabel, with any value but "false", marks a Node that is known to be dead, or that a roll must leave out.
	IgnoreLabel = "slipway/ignore"

	// DownReason is that of the cordon with which a node goes down with the whole cluster.
	DownReason = state.Down

	etcdLabel = "node-role.kubernetes.io/etcd"
)

var apiServerLabels = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}

// Member is the little of a Node that the fleet needs.
type Member struct {
	Name   string
	Labels map[string]string
	Taints []corev1.Taint
	// Addresses include its name.
	Addresses []string
	// BootID and Kubelet are as kubelet last reported them.
	BootID, Kubelet string
	Ready           corev1.ConditionStatus
	Cordoned        bool
	// Mark is that of our cordon, and empty without one.
	Mark cordon.Mark
	// Status is the last that its daemon published, or nil.
	Status *Status
	// Request is nil without a valid one.
	Request *Request
}

// Of reads a Node.
func Of(node *corev1.Node) Member {
	m := Member{
		Name: node.Name, Labels: node.Labels, Taints: node.Spec.Taints, Addresses: []string{node.Name},
		BootID: node.Status.NodeInfo.BootID, Kubelet: node.Status.NodeInfo.KubeletVersion,
		Ready: corev1.ConditionUnknown, Cordoned: node.Spec.Unschedulable, Status: StatusOf(node),
	}
	for _, address := range node.Status.Addresses {
		m.Addresses = append(m.Addresses, address.Address)
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			m.Ready = condition.Status
		}
	}
	if mark, ours := cordon.Ours(node); ours {
		m.Mark = mark
	}
	m.Request, _ = RequestOf(node) // The node's daemon says what is wrong with it.
	return m
}

// Lister lists a cluster's Nodes.
type Lister interface {
	EachNode(ctx context.Context, visit func(*corev1.Node)) error
}

// All returns every Node.
func All(ctx context.Context, cluster Lister) (members []Member, err error) {
	err = cluster.EachNode(ctx, func(node *corev1.Node) { members = append(members, Of(node)) })
	return members, err
}

// Names returns the members' names.
func Names(members []Member) (names []string) {
	for _, m := range members {
		names = append(names, m.Name)
	}
	return names
}

// List names a few, and counts the rest.
func List(names []string) string {
	const few = 5
	if len(names) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:few], ", "), len(names)-few)
	}
	return strings.Join(names, ", ")
}

// Select returns the members that match.
func Select(members []Member, match func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !match(m) })
}

func (m Member) hasLabel(label string) bool {
	_, has := m.Labels[label]
	return has
}

// IsReady reports whether kubelet says so.
func (m Member) IsReady() bool { return m.Ready == corev1.ConditionTrue }

// RunsEtcd reports whether a label says so. Most control planes that do have no such label.
func (m Member) RunsEtcd() bool { return m.hasLabel(etcdLabel) }

// RunsAPIServer goes by the labels. NixOS gives a control plane none, so there it goes by the node's own word.
func (m Member) RunsAPIServer() bool {
	return slices.ContainsFunc(apiServerLabels, m.hasLabel) || (m.Status != nil && m.Status.ControlPlane && !m.RunsEtcd())
}

// IsControlPlane reports whether it is part of the control plane or of etcd.
func (m Member) IsControlPlane() bool { return m.RunsAPIServer() || m.RunsEtcd() }

// Group returns its group in the fleet lock, or nothing if that is not known.
func (m Member) Group() string {
	switch {
	case m.IsControlPlane():
		return lock.ControlPlaneGroup
	case m.Status != nil:
		return m.Status.Group
	}
	return ""
}

// IsOutOfService reports whether an operator has declared the machine to be off.
func (m Member) IsOutOfService() bool {
	return slices.ContainsFunc(m.Taints, func(taint corev1.Taint) bool { return taint.Key == corev1.TaintNodeOutOfService })
}

// IsIgnored reports whether an operator has told the fleet not to wait for it.
func (m Member) IsIgnored() bool {
	return (m.hasLabel(IgnoreLabel) && m.Labels[IgnoreLabel] != "false") || m.IsOutOfService()
}

// CountsAgainst reports whether it takes one of a group's slots by not being Ready. One whose group is not known
// counts against every group of workers.
func (m Member) CountsAgainst(group string) bool {
	return !m.IsReady() && !m.IsIgnored() && (m.Group() == group || (m.Group() == "" && group != lock.ControlPlaneGroup))
}

// InBoot reports whether kubelet last spoke in a boot. A soft-reboot does not change what it reports.
func (m Member) InBoot(bootID string) bool {
	kernel, _, _ := strings.Cut(bootID, "+")
	return m.BootID == "" || m.BootID == kernel
}

// IsCurrent reports whether it has a status from the boot that kubelet reports.
func (m Member) IsCurrent() bool { return m.Status != nil && m.InBoot(m.Status.BootID) }

// IsGoing reports whether its machine is about to go down, although it may still be Ready.
func (m Member) IsGoing() bool {
	return m.Mark.Reason != "" && !m.Mark.Held() && m.InBoot(m.Mark.BootID)
}

// IsDraining reports whether it needs the API server to finish a drain.
func (m Member) IsDraining() bool {
	if m.IsCurrent() {
		return m.IsReady() && m.Status.Activity == Draining
	}
	return m.IsReady() && m.IsGoing()
}

// IgnoreAdvice says how to have a Node ignored.
func IgnoreAdvice(name string) string {
	return "kubectl label node " + name + " " + IgnoreLabel + "=true"
}
