package command

import (
	"context"
	"errors"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/diff"
	"slipway/internal/cli"
	"slipway/internal/cli/colour"
)

func diffCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "diff",
		Usage:     "show what apply would change, by a dry run on the server",
		ArgsUsage: "FILE",
		Flags:     append(clusterFlags(), cli.OutputFlag()),
		Action: func(c *urfave.Context) error {
			r, err := connect(c)
			if err != nil {
				return err
			}
			defer r.cancel()
			defer context.AfterFunc(r.ctx, r.client.Close)()
			// Someone is waiting for the answer, so a cluster that is away is not waited for.
			asking, cancel := cluster.Within(r.ctx, firstAnswerTimeout, "the time for a first answer")
			defer cancel()
			p, err := r.load(asking)
			if err != nil {
				return err
			}
			report := diff.Run(r.ctx, r.client, p)
			return errors.Join(cli.Print(c, report, report.Text(colour.For(c.App.Writer))), report.Err())
		},
	}
}
