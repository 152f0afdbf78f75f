package command

import (
	"errors"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/addons/apply"
	"slipway/internal/cli"
)

func applyCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "apply",
		Usage:     "check an add-on file, apply it, and wait until every add-on is usable",
		ArgsUsage: "FILE",
		Flags: append(clusterFlags(),
			cli.DurationFlag("lease-duration", "let others wait `TIME` for the Lease if this run dies", 15*time.Second),
			cli.OutputFlag(),
		),
		Action: func(c *urfave.Context) error {
			leaseDuration := c.Duration("lease-duration")
			if leaseDuration < time.Second || leaseDuration%time.Second != 0 {
				return cli.Usagef("a Lease lasts whole seconds: give --lease-duration a time such as 15s")
			}
			r, err := connect(c)
			if err != nil {
				return err
			}
			defer r.cancel()
			var report apply.Report
			switch p, err := r.load(r.ctx); {
			case p == nil:
				return err
			case err != nil:
				report = apply.NotStarted(p)
				report.Error = err.Error()
			default:
				report = apply.Run(r.ctx, r.client, p, leaseDuration)
			}
			return errors.Join(cli.Print(c, report, report.Text()), report.Err())
		},
	}
}
