package desk

import (
	"errors"
	"fmt"
	"slices"

	"slipway/internal/fleet/gate"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
)

// noRoomError means that Nodes which are not Ready take up all of a group's slots.
type noRoomError struct{ error }

// nextBatch returns the nodes that may be asked now, and what holds up the first that may not. Nodes are asked only
// when a slot is free for them, so that nothing more begins once this process has gone.
func (r *roll) nextBatch() (batch []PlannedNode, obstacle error) {
	inFlight := func(match func(PlannedNode) bool) bool {
		for _, f := range r.flights {
			if match(f.PlannedNode) {
				return true
			}
		}
		return slices.ContainsFunc(batch, match)
	}
	isControlPlane := func(n PlannedNode) bool { return n.Group == lock.ControlPlaneGroup }
	controlPlanesLeft := slices.ContainsFunc(r.todo, isControlPlane) || inFlight(isControlPlane)

	taken := map[string][]string{}
	for _, node := range r.todo {
		alone := isControlPlane(node) || !r.canaryPassed
		if (controlPlanesLeft && !isControlPlane(node) && !node.Mending) || (alone && len(batch)+len(r.flights) > 0) {
			break
		}
		if _, counted := taken[node.Group]; !counted {
			taken[node.Group] = r.takingSlots(node.Group)
		}
		err := r.obstacleOf(node, taken[node.Group])
		if err == nil {
			batch, taken[node.Group] = append(batch, node), append(taken[node.Group], node.Name)
		} else if obstacle == nil {
			obstacle = err
		}
	}
	return batch, obstacle
}

// takingSlots returns the nodes that count against a group's slots.
func (r *roll) takingSlots(group string) (names []string) {
	for name, f := range r.flights {
		if f.Group == group {
			names = append(names, name)
		}
	}
	for _, holder := range r.Lock.Holders {
		if _, exists := r.Members[holder.Node]; holder.Group == group && (exists || holder.DeletesNode) { // The node frees any other.
			names = append(names, holder.Node)
		}
	}
	for name, m := range r.Members {
		if m.CountsAgainst(group) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (r *roll) obstacleOf(node PlannedNode, taken []string) error {
	m := r.Members[node.Name]
	others := slices.DeleteFunc(slices.Clone(taken), func(name string) bool { return name == node.Name }) // Its own may be for maintenance.
	dead := slices.DeleteFunc(slices.Clone(others), func(name string) bool { return !r.Members[name].CountsAgainst(node.Group) })
	switch seen := r.Describe(node.Name); {
	case r.awaitsMending(m):
		return nil
	case !m.IsReady() || !m.IsCurrent() || (!isResting(m.Status.Activity) && m.Status.Activity != member.Waiting):
		return fmt.Errorf("the Node %s cannot be asked to reboot while it is %s: %s", node.Name, seen.State, seen.Detail)
	case len(others) < node.Slots:
		return nil
	case len(dead) >= node.Slots:
		return noRoomError{gate.NoSlotToSpare(node.Group, dead)}
	}
	return fmt.Errorf("the group %s has no free slot, because of %s: see 'slipway-fleet status'", node.Group, member.List(others))
}

// requireRoom refuses to begin a roll that dead nodes would stop half-way.
func (r *roll) requireRoom() error {
	checked := map[string]bool{}
	for _, node := range r.todo {
		if checked[node.Group] || node.Mending {
			continue
		}
		checked[node.Group] = true
		// Those that are planned will be back.
		taken := slices.DeleteFunc(r.takingSlots(node.Group), func(name string) bool {
			return slices.ContainsFunc(r.Result.Plan.Nodes, func(n PlannedNode) bool { return n.Name == name })
		})
		if err := r.obstacleOf(node, taken); errors.As(err, new(noRoomError)) {
			return err
		}
	}
	return nil
}
