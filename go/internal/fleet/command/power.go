package command

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/desk"
	"slipway/internal/fleet/member"
	"slipway/internal/kube"
)

func downCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "down",
		Usage: "power the whole cluster off, without evicting a pod",
		Description: `It cordons every node, has the workers stop their pods in place and power off, and then the
control planes. When the power returns, the nodes go back to work together.`,
		Flags: flags(
			yesFlag(), &urfave.BoolFlag{Name: "dry-run", Usage: "print the plan, and change nothing"},
			cli.DurationFlag("timeout", "wait `TIME` for the cordons, and again for the workers", 10*time.Minute),
		),
		Action: onCluster(runDown),
	}
}

func runDown(c *urfave.Context, client *kube.Client) error {
	d, err := desk.Open(c.Context, client)
	if err != nil {
		return err
	}
	plan, err := d.PlanDown()
	if err != nil {
		return err
	}
	text := fmt.Sprintf("This powers off the cluster at %s, and cannot power it on again.", client.Server())
	for _, part := range []struct {
		heading string
		names   []string
	}{{"First the workers", plan.Workers}, {"Then the control planes", plan.ControlPlanes}, {"Left out, since they cannot be asked", plan.LeftOut}} {
		if len(part.names) > 0 {
			text += "\n" + part.heading + ": " + member.List(part.names)
		}
	}
	if c.Bool("dry-run") {
		return cli.Print(c, plan, text)
	}
	if err := confirm(c, text, "down"); err != nil {
		return err
	}
	if c.Bool("yes") {
		slog.Info(text)
	}
	d.Wait(c.Context) // The operator may have taken a while.
	if now, err := d.PlanDown(); err != nil || !reflect.DeepEqual(now, plan) {
		return cmp.Or(err, errors.New("nothing was changed, since the cluster has changed meanwhile: run this again"))
	}
	done := "The workers are off"
	if len(plan.ControlPlanes) > 0 {
		done += ", and the control planes are stopping their pods: give them their drainTimeout before you cut the power"
	}
	if len(plan.LeftOut) > 0 {
		done += "\nNot powered off, and perhaps still running: " + member.List(plan.LeftOut)
	}
	return finish(c, plan, done, d.Down(c.Context, plan, c.Duration("timeout")))
}

func upCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "up",
		Usage: "after 'down', put the nodes that are back to work, without waiting for the others",
		Description: `The nodes do that by themselves once all are back, or ten minutes after the first has booted.
It also calls off a 'down' that was interrupted. It exits 1 if some node is not back.`,
		Flags: flags(cli.DurationFlag("timeout", "wait `TIME` for the nodes' own checks", 5*time.Minute)),
		Action: onCluster(func(c *urfave.Context, client *kube.Client) error {
			d, err := desk.Open(c.Context, client)
			if err != nil {
				return err
			}
			result, err := d.Up(c.Context, c.Duration("timeout"))
			text := "No node is waiting to go back to work"
			if back := slices.Concat(result.ControlPlanes, result.Workers); len(back) > 0 {
				text = "Back at work: " + member.List(back)
			}
			return finish(c, result, text, err)
		}),
	}
}
