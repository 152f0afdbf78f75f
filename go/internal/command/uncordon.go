package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/lifecycle"
)

func uncordonCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "uncordon",
		Usage: "lift Slipway's own cordon, whatever its reason",
		Description: `It also calls off a drain or a reboot that is under way, and undoes its hooks. It does not
wait for the uncordon checks. Someone else's cordon stays.

Example:
  slipway uncordon`,
		Flags:  append(clusterFlags(cli.OutputFlag()), hookFlags()...),
		Action: withMachine(usual, runUncordon),
	}
}

func runUncordon(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	if _, err := t.find(c); err != nil {
		return err
	}
	result, err := machine.Uncordon(c.Context)
	if err != nil {
		return err
	}
	text := "Node " + t.node + " has someone else's cordon, which stays: lift that with 'kubectl uncordon'"
	if result.Lifted {
		text = "Uncordoned Node " + t.node
	} else if result.Schedulable {
		text = "Node " + t.node + " is not cordoned"
	}
	return cli.Print(c, result, text)
}
