package command

import (
	"errors"
	"fmt"
	"log/slog"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/host/systemd"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

func leaveCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "leave",
		Usage: "drain the node, delete its Node, and keep kubelet stopped until 'slipway join'",
		Description: `Pods that are still blocked at the timeout stay, as do the Node and its cordon, and the
command exits 1.

Example:
  slipway leave --timeout 30m`,
		Flags: departureFlags(
			cli.DurationFlag("timeout", "give up after `TIME`", defaultDrainTimeout), kubeletUnitFlag(defaultKubeletUnit),
			&urfave.BoolFlag{Name: "force", Usage: "take a control-plane or etcd node out, too"},
		),
		Action: onNode(runLeave),
	}
}

func runLeave(c *urfave.Context, t target) error {
	machine, err := t.machine(c)
	if err != nil {
		return err
	}
	defer machine.Announcer.Close(lastWords)
	_, node, err := t.find(c)
	switch stored, _ := t.store.Load(); {
	case err != nil && (!errors.Is(err, kube.ErrNoNode) || stored.Node == nil || stored.Node.Name != t.node):
		return err
	case !c.Bool("force") && (machine.ControlPlane || (node != nil && lifecycle.IsControlPlane(node))):
		return cli.Usagef("Node %s belongs to the control plane: move its etcd member first, then add --force", t.node)
	}

	plan := state.Plan{Trigger: state.Leave, Deadline: boot.Uptime() + c.Duration("timeout"), Evict: true, Delete: true, ForGood: true}
	result, err := depart(c, machine, plan, "an operator is taking it out for good")
	if err == nil && result.Kept != "" {
		err = errors.New("the Node is kept: " + result.Kept)
	}
	if err != nil {
		return fmt.Errorf("%w: run this again to go on, or 'slipway join' to undo it", err)
	}
	if err := machine.ReleaseSlot(c.Context); err != nil {
		slog.Warn("Any slot in the fleet lock is kept until 'slipway lock release': " + err.Error())
	}
	if unit := c.String("kubelet-unit"); !systemd.Running() {
		slog.Warn("There is no systemd here: stop kubelet yourself, and keep it stopped")
	} else if err := systemd.Stop(c.Context, unit); err != nil {
		return fmt.Errorf("the Node is deleted, but %s could not be stopped: %w: check --kubelet-unit", unit, err)
	}
	return cli.Print(c, nil, fmt.Sprintf("Node %s has left, and stays out until 'slipway join'", t.node))
}
