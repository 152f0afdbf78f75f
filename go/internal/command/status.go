package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/lifecycle/report"
)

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
