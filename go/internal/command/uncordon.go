package command

import (
	"context"
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/cordon"
)

func uncordonCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "uncordon",
		Usage: "lift Slipway's own cordon, whatever its reason",
		Description: `It also calls off a drain that is under way. Someone else's cordon stays.

Example:
  slipway uncordon`,
		Flags:  clusterFlags(cli.OutputFlag()),
		Action: onNode(runUncordon),
	}
}

func runUncordon(c *urfave.Context, t target) error {
	client, _, err := t.find(c)
	if err != nil {
		return err
	}
	stored, err := t.store.Load()
	if err != nil {
		return err
	}
	if current := stored.Current(t.bootID); current != nil && !current.Trigger.Regardless() {
		if _, err := lifecycle.CallOff(t.store, t.bootID); err != nil {
			return err
		}
	}
	result, err := uncordon(c.Context, client)
	if err != nil {
		return err
	}
	return cli.Print(c, result, result.String())
}

type uncordoned struct {
	Node        string `json:"node"`
	Lifted      bool   `json:"lifted"`
	Schedulable bool   `json:"schedulable"`
}

func (u uncordoned) String() string {
	switch {
	case u.Lifted:
		return "Uncordoned Node " + u.Node
	case u.Schedulable:
		return "Node " + u.Node + " is not cordoned"
	}
	return "Node " + u.Node + " has someone else's cordon, which stays: lift that with 'kubectl uncordon'"
}

func uncordon(ctx context.Context, client *kube.Client) (result uncordoned, err error) {
	err = kube.OnConflict(ctx, func() error {
		node, err := client.Node(ctx)
		if err != nil {
			return err
		}
		lifted, err := cordon.Lift(ctx, client, node)
		if err != nil {
			return fmt.Errorf("cannot uncordon Node %s: %w", node.Name, err)
		}
		result = uncordoned{node.Name, node.Spec.Unschedulable && !lifted.Spec.Unschedulable, !lifted.Spec.Unschedulable}
		return nil
	})
	return result, err
}
