package command

import (
	"errors"
	"fmt"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
)

func drainCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "drain",
		Usage: "cordon the node, evict its pods within their budgets, and wait for them",
		Description: `Pods that are still blocked at the timeout stay, and the command exits 1. The cordon
lasts, across reboots too, until 'slipway uncordon'.

Examples:
  slipway drain --dry-run
  slipway drain --kubeconfig /var/lib/kubelet/kubeconfig --timeout 5m`,
		Flags: departureFlags(append(workFlags(),
			drainTimeoutFlag(),
			&urfave.BoolFlag{Name: "dry-run", Usage: "print what a drain or a reboot would do with each pod, and change nothing"},
			cli.OutputFlag(),
		)...),
		Action: withMachine(strict, runDrain),
	}
}

func runDrain(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	if err := checkDelay(machine, t.drainTimeout(c)); err != nil {
		return err
	}
	if _, err := t.find(c); err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return previewDrain(c, t)
	}
	result, err := t.carryOut(c, machine, state.Request{
		Kind: lifecycle.Drain, Why: "an operator asked for a drain", Deadline: boot.Uptime() + t.drainTimeout(c), Evict: true,
	})
	switch {
	case result.ID == "":
		return err
	case err != nil && (result.Record == nil || c.Err() != nil):
		return fmt.Errorf("%w: run this again to go on, or 'slipway uncordon' to undo it", err)
	case errors.Is(err, lifecycle.ErrCalledOff), errors.Is(err, lifecycle.ErrUncordoned):
		err = fmt.Errorf("the drain is not complete: %w", err)
	case err != nil:
		err = fmt.Errorf("%w: clear the cause and run this again, or 'slipway uncordon' to undo it", err)
	}
	own := report.OfRequest(result.Request, result.Record)
	text := fmt.Sprintf("Node %s is drained: %s", t.node, lifecycle.Tally(result.Pods()))
	if err != nil {
		text = fmt.Sprintf("Node %s is not drained: %s", t.node, lifecycle.Tally(result.Pods()))
	}
	return errors.Join(err, cli.Print(c, own, text))
}
