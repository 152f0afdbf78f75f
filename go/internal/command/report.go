package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/cli/colour"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
)

func reportCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "report",
		Usage: "show the timeline of the last departure",
		Description: `It says whether the departure was clean, what was forced, and where it was cut off.

Examples:
  slipway report
  slipway report --output json | jq -r .outcome`,
		Flags: localFlags(),
		Action: onState(func(c *urfave.Context, store *state.Store) error {
			view, err := store.View()
			if err != nil {
				return err
			}
			last := report.Of(view)
			return cli.Print(c, last, last.Text(colour.For(c.App.Writer)))
		}),
	}
}
