package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/boot"
	"slipway/internal/cli"
	"slipway/internal/report"
)

// localFlags are those of the commands that read only the state file. They accept the cluster commands'
// flags too, so that a script can pass one set to all.
func localFlags() []urfave.Flag {
	return []urfave.Flag{
		cli.StateDirFlag(), cli.OutputFlag(),
		&urfave.StringFlag{Name: "kubeconfig", Hidden: true}, &urfave.StringFlag{Name: "node", Hidden: true},
	}
}

func statusCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "status",
		Usage: "show what a departure is waiting for now",
		Description: `Examples:
  watch slipway status
  slipway status --output json`,
		Flags: localFlags(),
		Action: onNode(func(c *urfave.Context, t target) error {
			stored, err := t.store.Load()
			if err != nil {
				return err
			}
			status := report.StatusOf(stored, t.bootID, boot.Uptime())
			return cli.Print(c, status, status.String())
		}),
	}
}
