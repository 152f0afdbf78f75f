package command

import (
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/desk"
	"slipway/internal/kube"
)

func outOfServiceCommand() *urfave.Command {
	return &urfave.Command{
		Name: "out-of-service", ArgsUsage: "NODE",
		Usage: "free the volumes and the slot of a node that has died",
		Description: `It sets the taint node.kubernetes.io/out-of-service, upon which the cluster deletes the node's
pods and detaches their volumes at once. If the machine still runs, that can corrupt them.

Examples:
  slipway-fleet out-of-service worker-7
  slipway-fleet out-of-service --undo worker-7`,
		Flags:  flags(yesFlag(), &urfave.BoolFlag{Name: "undo", Usage: "remove the taint, once the machine is mended"}),
		Action: onCluster(runOutOfService),
	}
}

func runOutOfService(c *urfave.Context, client *kube.Client) error {
	if c.NArg() != 1 {
		return cli.Usagef("name one Node, after any flags: see '%s --help'", c.Command.HelpName)
	}
	result := struct {
		Node         string `json:"node"`
		OutOfService bool   `json:"outOfService"`
		SlotFreed    bool   `json:"slotFreed"`
	}{Node: c.Args().First(), OutOfService: !c.Bool("undo")}
	fleet, err := desk.Read(c.Context, client)
	if err != nil {
		return err
	}
	if _, exists := fleet.Members[result.Node]; c.Bool("undo") && exists {
		if err := desk.SetInService(c.Context, client, result.Node); err != nil {
			return err
		}
		return cli.Print(c, result, fmt.Sprintf("Node %s is no longer out of service", result.Node))
	} else if c.Bool("undo") {
		return cli.Usagef("the cluster has no Node %s: see 'slipway-fleet status'", result.Node)
	}

	if err := fleet.CheckDead(result.Node); err != nil {
		return err
	}
	question := fmt.Sprintf("Is the machine of Node %s off? If it is only cut off, its pods can still write to volumes that others then use.", result.Node)
	if err := confirm(c, question, result.Node); err != nil {
		return err
	}
	if result.SlotFreed, err = desk.SetOutOfService(c.Context, client, result.Node); err != nil {
		return err
	}
	text := fmt.Sprintf("Node %s is out of service", result.Node)
	if result.SlotFreed {
		text += ", and its slot is free"
	}
	return cli.Print(c, result, text+". Once it is mended, run this with --undo")
}
