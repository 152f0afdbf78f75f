package command

import (
	"reflect"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/cli/colour"
	"slipway/internal/fleet/desk"
	"slipway/internal/kube"
)

func statusCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "status",
		Usage: "show each node's systems, what it is doing, and what it waits for",
		Description: `It changes nothing. With --watch and no terminal it prints a line for each change, or with
--output json an object.

Example:
  slipway-fleet status --watch --selector pool=gpu`,
		Flags:  flags(selectorFlag(), &urfave.BoolFlag{Name: "watch", Aliases: []string{"w"}, Usage: "go on until Ctrl-C"}),
		Action: onCluster(runStatus),
	}
}

func runStatus(c *urfave.Context, client *kube.Client) error {
	selector, err := selectorOf(c)
	if err != nil {
		return err
	}
	if !c.Bool("watch") {
		fleet, err := desk.Read(c.Context, client)
		if err != nil {
			return err
		}
		status := fleet.Status(selector)
		if c.String("output") == "json" {
			return cli.Print(c, status, "")
		}
		return cli.Print(c, nil, table{width: widthOf(c.App.Writer), paint: colour.For(c.App.Writer)}.render(status))
	}

	d, err := desk.Open(c.Context, client)
	if err != nil {
		return err
	}
	var last desk.Status
	show := func(status desk.Status) {
		if !reflect.DeepEqual(status, last) && err == nil {
			last, err = status, cli.Print(c, status, "")
		}
	}
	if c.String("output") != "json" {
		progress := startProgress(c)
		defer progress.close()
		show = progress.show
	}
	d.Show = func(fleet *desk.Fleet) { show(fleet.Status(selector)) }
	for d.Wait(c.Context) && err == nil { //nolint:revive // Wait does the showing.
	}
	return err
}
