package command

import (
	"slices"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

func rollbackCommand() *urfave.Command {
	healthFlags := func(more ...urfave.Flag) []urfave.Flag {
		return clusterFlags(append(more, healthCommandFlag(), uncordonCheckFlag(), controlPlaneFlag(), rootFlag())...)
	}
	return &urfave.Command{
		Name:  "rollback",
		Usage: "go back to the last healthy NixOS system when a new one is not healthy",
		Description: `The modules' reboot.rollback runs 'watch' and 'await-health' at each boot.

Example:
  slipway rollback forget`,
		Subcommands: []*urfave.Command{{
			Name: "watch", Usage: "remember the booted system once it is healthy, or else boot the last one that was",
			Flags: slices.Concat(
				healthFlags(cli.DurationFlag("within", "give a new system `TIME` to be healthy", 10*time.Minute), rebootCommandFlag()),
				etcdFlags(), notifyFlags(),
			),
			Action: onThisMachine(func(c *urfave.Context, machine *lifecycle.Machine) error {
				return machine.WatchBoot(c.Context, c.Duration("within"))
			}),
		}, {
			Name: "await-health", Usage: "wait until the boot loader may count this boot as good", Flags: healthFlags(),
			Action: onThisMachine(func(c *urfave.Context, machine *lifecycle.Machine) error { return machine.AwaitHealth(c.Context) }),
		}, {
			Name: "forget", Usage: "let the timer and a roll try the systems that were rolled back", Flags: localFlags(),
			Action: onState(func(c *urfave.Context, store *state.Store) error {
				if err := store.ForgetRejections(); err != nil {
					return err
				}
				const done = "No system counts as rolled back. Deploy the one to try, and run 'slipway lock resume' if the fleet is paused"
				return cli.Print(c, struct{}{}, done)
			}),
		}},
	}
}

// onThisMachine is lenient, since a new system's file of flags may be what is broken.
func onThisMachine(action func(*urfave.Context, *lifecycle.Machine) error) urfave.ActionFunc {
	return withMachine(lenient, func(c *urfave.Context, t target, machine *lifecycle.Machine) error {
		t.store.Place = state.Here
		return action(c, machine)
	})
}
