package gate

import (
	"context"
	"fmt"
	"slices"

	"slipway/internal/fleet/member"
)

// NotReady counts the Nodes that are not Ready, for whatever reason, against a group's slots.
type NotReady struct {
	Group string
	Slots int
}

// Name implements Gate.
func (NotReady) Name() string { return "not-ready" }

// Check implements Gate.
func (n NotReady) Check(ctx context.Context, fleet *Fleet) error {
	others, err := fleet.Others(ctx)
	if err != nil {
		return err
	}
	away := member.Names(member.Select(others, func(m member.Member) bool { return m.CountsAgainst(n.Group) }))
	if len(away) == 0 {
		return nil
	}
	holders, err := fleet.holders(ctx)
	if err != nil {
		return err
	}
	// Of two that have each taken a slot, only the later gives way.
	ahead, behindUs := 0, false
	for _, holder := range holders {
		behindUs = behindUs || holder.Node == fleet.Self.Name
		if holder.Group == n.Group && !behindUs {
			ahead++
			away = slices.DeleteFunc(away, func(name string) bool { return name == holder.Node })
		}
	}
	if len(away) == 0 || ahead+len(away) < n.Slots {
		return nil
	}
	return NoSlotToSpare(n.Group, away)
}

// NoSlotToSpare is the error for Nodes that take up all of a group's slots by not being Ready.
func NoSlotToSpare(group string, away []string) error {
	return fmt.Errorf("the group %s has no slot to spare while %s is not Ready: mend that, or if it is known to be dead, run '%s'",
		group, member.List(away), member.IgnoreAdvice(away[0]))
}
