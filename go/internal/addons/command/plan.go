package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
)

func planCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "plan",
		Usage:     "check an add-on file without a cluster, and print the order",
		ArgsUsage: "FILE",
		Flags:     append(planFlags(), cli.ChoiceFlag("output", "print the order as `FORMAT`", "text", "json", "mermaid")),
		Action: func(c *urfave.Context) error {
			draft, err := openFile(c)
			if err != nil {
				return err
			}
			p, err := checked(c, draft.Offline)
			if err != nil {
				return err
			}
			summary := p.Summary()
			if c.String("output") == "mermaid" {
				return cli.Print(c, summary, summary.Mermaid())
			}
			return cli.Print(c, summary, summary.Text())
		},
	}
}
