package command

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/lock"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
)

const defaultLockGroup = "default"

func lockFlags() []urfave.Flag {
	return []urfave.Flag{
		&urfave.StringFlag{Name: "lock-group", Usage: "take turns with the nodes of `GROUP` in the fleet lock"},
		&urfave.IntFlag{Name: "lock-slots", Value: 1, Usage: "let `N` nodes of the group be away at once"},
	}
}

func lockCommand() *urfave.Command {
	onLock := func(action func(*urfave.Context, target, *kube.Client) error) urfave.ActionFunc {
		return onNode(func(c *urfave.Context, t target) error {
			client, err := t.client()
			if err != nil {
				return err
			}
			return action(c, t, client)
		})
	}
	show := func(change func(*urfave.Context, *lock.Record)) urfave.ActionFunc {
		return onLock(func(c *urfave.Context, _ target, client *kube.Client) error {
			record, err := lock.Update(c.Context, client, func(r *lock.Record) { change(c, r) })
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
			Action: show(func(c *urfave.Context, r *lock.Record) { r.Paused = cmp.Or(c.String("reason"), "an operator said so") }),
		}, {
			Name: "resume", Usage: "undo a pause", Flags: clusterFlags(cli.OutputFlag()),
			Action: show(func(_ *urfave.Context, r *lock.Record) { r.Paused = "" }),
		}, {
			Name: "take", Usage: "wait for a slot, for maintenance of your own",
			Flags:  departureFlags(cli.DurationFlag("timeout", "give up after `TIME`", time.Hour)),
			Action: onLock(runTake),
		}, {
			Name: "release", Usage: "give back a slot",
			Flags:  clusterFlags(&urfave.StringFlag{Name: "holder", DefaultText: "this node", Usage: "free the slot of the Node `NAME`"}),
			Action: onLock(runRelease),
		}, {
			Name: "return", Usage: "after a reboot, give back the slot once the node is Ready and healthy",
			Flags: clusterFlags(
				cli.ListFlag("health-command", "wait until the shell `COMMAND` passes"),
				cli.DurationFlag("timeout", "give up, and keep the slot, after `TIME`", 30*time.Minute),
			),
			Action: onNode(runReturn),
		}},
	}
}

func describeLock(record lock.Record) string {
	var lines []string
	if record.Paused != "" {
		lines = append(lines, "Reboots are paused: "+record.Paused)
	}
	for _, holder := range record.Holders {
		lines = append(lines, fmt.Sprintf("Group %s: one of %d slots is held by %s", holder.Group, holder.Slots, holder))
	}
	if len(record.Holders) == 0 {
		lines = append(lines, "No slot is held")
	}
	for _, waiter := range record.Queue {
		lines = append(lines, fmt.Sprintf("Group %s: %s waits", waiter.Group, waiter.Node))
	}
	return strings.Join(lines, "\n")
}

// takeSlot waits for the node's slot until a deadline.
func takeSlot(ctx context.Context, machine *lifecycle.Machine, client *kube.Client, deletesNode bool, deadline time.Time) error {
	machine.LockGroup = cmp.Or(machine.LockGroup, defaultLockGroup)
	claim, err := machine.Claim(ctx, client, deletesNode)
	if err != nil {
		return err
	}
	claim.Waiting = func(obstacle string) {
		slog.Info(fmt.Sprintf("Waiting, for at most %s, for a slot in the group %s: %s", time.Until(deadline).Round(time.Second), claim.Group, obstacle))
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err = lock.Take(ctx, client, claim); err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w: the rollout stands still until a holder is back; free one that never will be with 'slipway lock release --holder NAME'", err)
	}
	return err
}

func runTake(c *urfave.Context, t target, client *kube.Client) error {
	machine, err := t.machine(c)
	if err != nil {
		return err
	}
	defer machine.Announcer.Close(lastWords)
	if err := takeSlot(c.Context, machine, client, false, time.Now().Add(c.Duration("timeout"))); err != nil {
		return err
	}
	return cli.Print(c, nil, fmt.Sprintf("Node %s has a slot, until 'slipway lock release'", t.node))
}

func runRelease(c *urfave.Context, t target, client *kube.Client) error {
	holder := cmp.Or(c.String("holder"), t.node)
	held, err := lock.Release(c.Context, client, holder)
	if err != nil {
		return err
	}
	if !held {
		return cli.Print(c, nil, fmt.Sprintf("Node %s holds no slot", holder))
	}
	return cli.Print(c, nil, "Gave back the slot of Node "+holder)
}

func runReturn(c *urfave.Context, t target) error {
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	err := lock.Return(ctx, t.connect, t.bootID, cli.List(c, "health-command"))
	if c.Err() != nil { // A deploy or a shutdown stopped the unit, and its next start goes on.
		return nil
	}
	return err
}
