package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
)

func statusCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "status",
		Usage: "show what a departure is waiting for now",
		Description: `Examples:
  watch slipway status
  slipway status --output json`,
		Flags: localFlags(),
		Action: onState(func(c *urfave.Context, store *state.Store) error {
			view, err := store.View()
			if err != nil {
				return err
			}
			status := report.StatusOf(view)
			return cli.Print(c, status, status.String())
		}),
	}
}
