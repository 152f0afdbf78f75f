package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/fleet/gate"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/fleet/reboot"
)

// Plan is what a roll would do.
type Plan struct {
	// Nodes are in their order: control planes, the canary, and the other workers.
	Nodes []PlannedNode `json:"nodes"`
	// Current need no reboot, and Ignored are left out by their label.
	Current []string `json:"current"`
	Ignored []string `json:"ignored"`
	// Away are not Ready. Each takes up a slot, and is rolled if it comes back in time.
	Away []string `json:"away"`
}

// PlannedNode is one reboot.
type PlannedNode struct {
	Name  string        `json:"name"`
	Group string        `json:"group"`
	Slots int           `json:"slots"`
	From  reboot.System `json:"from,omitzero"`
	To    reboot.System `json:"to,omitzero"`
	Why   string        `json:"why"`
	// Canary says that it goes alone. UnderWay says that it has begun already.
	Canary   bool `json:"canary,omitempty"`
	UnderWay bool `json:"underWay,omitempty"`
	// Mending says that it still has its slot from a system that is not healthy, and so goes before all others.
	Mending bool `json:"mending,omitempty"`
}

// awaitsMending reports whether a node has booted but not come back to work, and has got another system since.
func (f *Fleet) awaitsMending(m member.Member) bool {
	holder, s := f.Lock.Holder(m.Name), m.Status
	if s == nil || m.Request != nil || !holder.Has(lock.Purpose.IsReboot) || holder.Has(func(p lock.Purpose) bool { return p.BootID == s.BootID }) {
		return false
	}
	ailing := s.Activity == member.Unhealthy || (s.Activity == member.Returning && (!m.IsReady() || !m.IsCurrent()))
	return ailing && s.Booted.Path != s.Next.Path && member.Reboot.IsAllowedBy(s.Accepts)
}

// isUnderWay reports whether a node is in a reboot, whoever has asked for it.
func (f *Fleet) isUnderWay(m member.Member) bool {
	return isAskedToReboot(m) || (m.Status != nil && f.Lock.Holder(m.Name).Has(lock.Purpose.IsReboot) && !f.awaitsMending(m))
}

func isAskedToReboot(m member.Member) bool {
	return m.Request != nil && m.Request.Word == member.Reboot && m.Status != nil && m.Request.BootID == m.Status.BootID
}

// absentInReboot returns the holders whose Node was deleted at the shutdown, and is not registered again yet.
func (f *Fleet) absentInReboot() []lock.Holder {
	return slices.DeleteFunc(slices.Clone(f.Lock.Holders), func(holder lock.Holder) bool {
		_, exists := f.Members[holder.Node]
		return exists || !holder.DeletesNode || !holder.Has(lock.Purpose.IsReboot)
	})
}

func (f *Fleet) plannedOf(m member.Member) PlannedNode {
	node := PlannedNode{Name: m.Name, Group: m.Group(), Slots: max(m.Status.Slots, 1), From: m.Status.Booted, To: m.Status.Next, Why: m.Status.Why()}
	if node.Mending = f.awaitsMending(m); m.IsControlPlane() {
		node.Slots = 1
	}
	return node
}

// Plan works out a roll of the nodes that a selector matches, and refuses one that could not succeed.
func (d *Desk) Plan(ctx context.Context, selector labels.Selector) (Plan, error) {
	plan := Plan{Nodes: []PlannedNode{}, Current: []string{}, Ignored: []string{}, Away: []string{}}
	selected := d.Select(selector)
	if len(selected) == 0 {
		return plan, RefusalError{errors.New("no Node is selected: check --selector")}
	}
	var found problems
	for _, m := range selected {
		switch {
		case m.IsIgnored():
			plan.Ignored = append(plan.Ignored, m.Name)
		case d.isUnderWay(m):
			node := d.plannedOf(m)
			node.UnderWay, node.Why = true, "its reboot is under way"
			plan.Nodes = append(plan.Nodes, node)
		case d.awaitsMending(m):
			plan.Nodes = append(plan.Nodes, d.plannedOf(m))
		case !m.IsReady():
			plan.Away = append(plan.Away, m.Name)
		case objection(m) != "":
			found.add(m.Name, objection(m))
		case m.Status.IsOutdated():
			plan.Nodes = append(plan.Nodes, d.plannedOf(m))
		default:
			plan.Current = append(plan.Current, m.Name)
		}
	}
	for _, holder := range d.absentInReboot() { // They have no labels to select them by.
		plan.Nodes = append(plan.Nodes, PlannedNode{Name: holder.Node, Group: holder.Group, Slots: holder.Slots, Why: "its reboot is under way", UnderWay: true})
	}
	plan.chooseCanary()
	if err := d.checkSkew(ctx, plan, &found); err != nil {
		return plan, err
	}
	if len(plan.Nodes) > 0 && d.LockErr != nil {
		found.add("", d.LockErr.Error())
	}
	return plan, found.refusal()
}

// objection says why a roll cannot vouch for a node that is Ready, with %s for its name.
func objection(m member.Member) string {
	switch s := m.Status; {
	case !m.IsCurrent():
		return unreachable(m, member.Reboot)
	case s.RolledBack != "":
		return "%s was rolled back, since " + s.RolledBack + ": deploy a mended system, or if you have reverted to the one that it runs, run 'slipway-fleet resume --reverted'"
	case s.Fault != "":
		return "%s " + s.Fault
	case s.IsOutdated():
		return unreachable(m, member.Reboot)
	}
	return ""
}

// chooseCanary takes the workers that are under way for it, or else the first.
func (p *Plan) chooseCanary() {
	slices.SortStableFunc(p.Nodes, func(a, b PlannedNode) int { return cmp.Or(a.rank()-b.rank(), cmp.Compare(a.Group, b.Group)) })
	if first := slices.IndexFunc(p.Nodes, func(n PlannedNode) bool { return n.Group != lock.ControlPlaneGroup }); first >= 0 {
		p.Nodes[first].Canary = true
	}
}

func (n PlannedNode) rank() (rank int) {
	if n.Mending {
		return -1
	}
	if n.Group != lock.ControlPlaneGroup {
		rank += 2
	}
	if !n.UnderWay {
		rank++
	}
	return rank
}

// checkSkew compares each next kubelet with the oldest API server that there will be once the control planes are done.
func (d *Desk) checkSkew(ctx context.Context, plan Plan, found *problems) error {
	if !slices.ContainsFunc(plan.Nodes, func(n PlannedNode) bool { return n.To.Kubelet != "" }) {
		return nil
	}
	present, err := d.cluster.Version(ctx)
	if err != nil {
		return fmt.Errorf("the API server does not tell its version: %w", err)
	}
	oldest := ""
	for _, m := range d.Members {
		if !m.RunsAPIServer() || m.IsIgnored() {
			continue
		}
		version := present
		if at := slices.IndexFunc(plan.Nodes, func(n PlannedNode) bool { return n.Name == m.Name }); at >= 0 {
			// Where the modules cannot see the API server, as with kubeadm, it is upgraded before kubelet is.
			version = cmp.Or(plan.Nodes[at].To.APIServer, present)
		} else if m.IsCurrent() && m.Status.Need != "" {
			version = cmp.Or(m.Status.Booted.APIServer, present)
		}
		if order, _ := reboot.CompareMinor(version, oldest); order < 0 || oldest == "" {
			oldest = version
		}
	}
	for _, node := range plan.Nodes {
		if err := gate.CheckSkew(node.To.Kubelet, cmp.Or(oldest, present)); err != nil && !node.UnderWay {
			found.add(node.Name, "%s cannot be rolled, since "+err.Error())
		}
	}
	return nil
}
