package command

import (
	"errors"
	"fmt"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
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
		Flags: departureFlags(
			drainTimeoutFlag(),
			&urfave.BoolFlag{Name: "dry-run", Usage: "print what would happen to each pod, and change nothing"},
			cli.OutputFlag(),
		),
		Action: withMachine(strict, runDrain),
	}
}

func runDrain(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	if _, err := t.find(c); err != nil {
		return err
	}
	if c.Bool("dry-run") {
		pods, err := drain.Preview(c.Context, t.client, machine.Rules)
		if err != nil {
			return err
		}
		return cli.Print(c, map[string]any{"node": t.node, "dryRun": true, "pods": pods}, describePreview(t.node, pods))
	}
	result, err := t.carryOut(c, machine, state.Request{
		Kind: lifecycle.Drain, Why: "an operator asked for a drain", Deadline: boot.Uptime() + t.drainTimeout(c), Evict: true,
	})
	switch {
	case result.ID == "":
		return err
	case err != nil && (result.Record == nil || c.Err() != nil):
		return fmt.Errorf("%w: run this again to go on, or 'slipway uncordon' to undo it", err)
	case errors.Is(err, lifecycle.ErrCalledOff):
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

func describePreview(node string, pods []state.Pod) string {
	lines := []string{"Would cordon Node " + node}
	for _, pod := range pods {
		line := "Would evict pod " + pod.Name
		switch {
		case pod.Stays != "":
			line = "Would leave pod " + pod.Name + " (" + pod.Stays + ")"
		case pod.Blocker != "":
			line = "Would wait for pod " + pod.Name + " (" + pod.Blocker + ")"
		case pod.Note != "":
			line += " (" + pod.Note + ")"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}
