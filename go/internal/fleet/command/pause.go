package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/desk"
	"slipway/internal/fleet/lock"
	"slipway/internal/kube"
)

func pauseCommand() *urfave.Command {
	return &urfave.Command{
		Name: "pause", Usage: "let no node begin a reboot by choice",
		Flags: flags(&urfave.StringFlag{Name: "reason", Usage: "tell others `WHY`"}),
		Action: onCluster(func(c *urfave.Context, client *kube.Client) error {
			return changeLock(c, client, "Reboots are paused", func(r *lock.Record) { r.Pause(c.String("reason")) })
		}),
	}
}

func resumeCommand() *urfave.Command {
	return &urfave.Command{
		Name: "resume", Usage: "undo a pause, such as a rollback's",
		Flags: flags(&urfave.BoolFlag{Name: "reverted", Usage: "the nodes that were rolled back now run the system that you mean them to"}),
		Action: onCluster(func(c *urfave.Context, client *kube.Client) error {
			if c.Bool("reverted") {
				d, err := desk.Open(c.Context, client)
				if err == nil {
					err = d.AcceptRollbacks(c.Context)
				}
				if err != nil {
					return err
				}
			}
			return changeLock(c, client, "Reboots are not paused", func(r *lock.Record) { r.Paused = "" })
		}),
	}
}

func changeLock(c *urfave.Context, client *kube.Client, done string, change func(*lock.Record)) error {
	record, err := lock.Update(c.Context, client, change)
	if err != nil {
		return err
	}
	return cli.Print(c, record, done)
}
