package command

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/lock"
	"slipway/internal/host/boot"
	"slipway/internal/host/printable"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

func lockFlags() []urfave.Flag {
	return []urfave.Flag{
		&urfave.StringFlag{Name: "lock-group", Usage: "take turns with the nodes of `GROUP` in the fleet lock"},
		&urfave.IntFlag{Name: "lock-slots", Value: 1, Usage: "let `N` nodes of the group be away at once"},
	}
}

func lockCommand() *urfave.Command {
	show := func(change func(*urfave.Context, *lock.Record)) urfave.ActionFunc {
		return onNode(usual, func(c *urfave.Context, t target) error {
			if err := t.checkKubeconfig(); err != nil {
				return err
			}
			record, err := lock.Update(c.Context, t.client, func(r *lock.Record) { change(c, r) })
			if err != nil {
				return err
			}
			return cli.Print(c, record, describeLock(record))
		})
	}
	return &urfave.Command{
		Name:  "lock",
		Usage: "see and steer the fleet lock, by which nodes take turns to reboot",
		Description: `Examples:
  slipway lock status
  slipway lock pause --reason "release week"
  slipway lock release --holder worker-7`,
		Subcommands: []*urfave.Command{{
			Name: "status", Usage: "show who holds a slot and who waits", Flags: clusterFlags(cli.OutputFlag()),
			Action: show(func(*urfave.Context, *lock.Record) {}),
		}, {
			Name: "pause", Usage: "let no node begin 'slipway reboot'",
			Flags:  clusterFlags(cli.OutputFlag(), &urfave.StringFlag{Name: "reason", Usage: "tell others `WHY`"}),
			Action: show(func(c *urfave.Context, r *lock.Record) { r.Pause(c.String("reason")) }),
		}, {
			Name: "resume", Usage: "undo a pause", Flags: clusterFlags(cli.OutputFlag()),
			Action: show(func(_ *urfave.Context, r *lock.Record) { r.Paused = "" }),
		}, {
			Name: "take", Usage: "wait for a slot, for maintenance of your own",
			Flags:  departureFlags(cli.DurationFlag("timeout", "give up after `TIME`", time.Hour), daemonsDeleteFlag()),
			Action: withMachine(usual, runTake),
		}, {
			Name: "release", Usage: "give back a slot",
			Flags:  clusterFlags(&urfave.StringFlag{Name: "holder", DefaultText: "this node", Usage: "free the slot of the Node `NAME`"}),
			Action: onNode(usual, runRelease),
		}, {
			Name: "return", Usage: "after a reboot, give back the slot once the node is Ready and healthy",
			Flags: append(clusterFlags(
				healthCommandFlag(), uncordonCheckFlag(), rootFlag(),
				cli.DurationFlag("timeout", "give up, and keep the slot, after `TIME`", 30*time.Minute),
			), notifyFlags()...),
			Action: withMachine(strict, runReturn),
		}},
	}
}

func describeLock(record lock.Record) string {
	var lines []string
	if record.Paused != "" {
		lines = append(lines, "Reboots are paused: "+printable.Line(record.Paused))
	}
	for _, holder := range record.Holders {
		lines = append(lines, fmt.Sprintf("Group %s: one of %d slots is held by %s, for %s", holder.Group, holder.Slots, holder, holder.Uses()))
		if holder.Problem != "" {
			lines = append(lines, "  It is kept, because "+printable.Line(holder.Problem))
		}
	}
	if len(record.Holders) == 0 {
		lines = append(lines, "No slot is held")
	}
	for _, waiter := range record.Queue {
		lines = append(lines, fmt.Sprintf("Group %s: %s waits", waiter.Group, waiter.Node))
	}
	return strings.Join(lines, "\n")
}

func runTake(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	if err := t.checkKubeconfig(); err != nil {
		return err
	}
	t.locate(nil)
	if _, err := t.store.Load(); err != nil { // The lock does not depend on it.
		t.store.Medium = new(state.Memory)
	}
	result, err := machine.Do(c.Context, state.Request{Kind: lifecycle.Maintenance, Deadline: boot.Uptime() + c.Duration("timeout")})
	if err != nil {
		return withUndo(err, result.Undo)
	}
	return cli.Print(c, nil, fmt.Sprintf("Node %s has a slot, until 'slipway lock release'", t.node))
}

func runRelease(c *urfave.Context, t target) error {
	if err := t.checkKubeconfig(); err != nil {
		return err
	}
	holder := cmp.Or(c.String("holder"), t.node)
	held, err := lock.Release(c.Context, t.client, holder)
	if err == nil && holder == t.node {
		_ = t.store.SlotReturned() // Only the report would miss it.
	}
	if err != nil {
		return err
	}
	if !held {
		return cli.Print(c, nil, fmt.Sprintf("Node %s holds no slot", holder))
	}
	return cli.Print(c, nil, "Gave back the slot of Node "+holder)
}

func runReturn(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	t.locate(nil)
	if err := t.requireHere("only a node itself can tell that it is back and healthy"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	err := machine.ReturnSlot(ctx)
	if err == nil && cli.UnderSystemd() {
		machine.AwaitRecovery(c.Context)
	}
	if c.Err() != nil { // A deploy or a shutdown stopped the unit, and its next start goes on.
		return nil
	}
	return err
}
