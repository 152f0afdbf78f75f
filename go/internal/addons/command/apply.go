package command

import (
	"errors"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/addons/apply"
	"slipway/internal/addons/cluster"
	"slipway/internal/cli"
)

func applyCommand() *urfave.Command {
	return &urfave.Command{
		Name:      "apply",
		Usage:     "check an add-on file, apply it, and wait until every add-on is usable",
		ArgsUsage: "FILE",
		Flags: append(planFlags(),
			&urfave.StringFlag{Name: "kubeconfig", Usage: "reach the cluster through `FILE`", DefaultText: "$KUBECONFIG, else ~/.kube/config"},
			&urfave.StringFlag{Name: "context", Usage: "use the kubeconfig's context `NAME`"},
			cli.DurationFlag("lease-duration", "let others wait `TIME` for the Lease if this run dies", 15*time.Second),
			cli.OutputFlag(),
		),
		Action: func(c *urfave.Context) error {
			leaseDuration := c.Duration("lease-duration")
			if leaseDuration < time.Second || leaseDuration%time.Second != 0 {
				return cli.Usagef("a Lease lasts whole seconds: give --lease-duration a time such as 15s")
			}
			p, err := loadPlan(c)
			if err != nil {
				return err
			}
			client, err := cluster.Connect(c.String("kubeconfig"), c.String("context"))
			if err != nil {
				return cli.Usagef("the kubeconfig cannot be used (%w): give an administrator's with --kubeconfig", err)
			}
			report := apply.Run(c.Context, client, p, leaseDuration)
			return errors.Join(cli.Print(c, report, report.Text()), report.Err())
		},
	}
}
