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
			cli.DurationFlag("timeout", "give up after `TIME`", defaultDrainTimeout),
			&urfave.BoolFlag{Name: "dry-run", Usage: "print what would happen to each pod, and change nothing"},
			cli.OutputFlag(),
		),
		Action: onNode(runDrain),
	}
}

func runDrain(c *urfave.Context, t target) error {
	machine, err := t.machine(c)
	if err != nil {
		return err
	}
	defer machine.Announcer.Close(lastWords)
	client, _, err := t.find(c)
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		pods, err := drain.Preview(c.Context, client, machine.Rules)
		if err != nil {
			return err
		}
		return cli.Print(c, map[string]any{"node": t.node, "dryRun": true, "pods": pods}, describePreview(t.node, pods))
	}
	plan := state.Plan{Trigger: state.Drain, Deadline: boot.Uptime() + c.Duration("timeout"), Evict: true, Hold: true}
	result, err := depart(c, machine, plan, "an operator asked for a drain")
	if result == nil {
		return fmt.Errorf("%w: run this again to go on, or 'slipway uncordon' to undo it", err)
	}
	text := fmt.Sprintf("Node %s is drained: %s", t.node, lifecycle.Tally(result.Pods))
	if err != nil {
		text = fmt.Sprintf("Node %s is not drained: %s", t.node, lifecycle.Tally(result.Pods))
		err = fmt.Errorf("%w: clear the cause and run this again, or 'slipway uncordon' to undo it", err)
	}
	return errors.Join(err, cli.Print(c, report.Of(result, t.bootID, boot.Uptime()), text))
}

// depart carries out a plan. It returns the departure if that has an outcome, and an error unless it is complete.
func depart(c *urfave.Context, machine *lifecycle.Machine, plan state.Plan, why string) (*state.Departure, error) {
	if err := machine.Begin(plan, why); err != nil {
		return nil, err
	}
	result, err := machine.Run(c.Context)
	switch {
	case err != nil:
	case result.Outcome == state.Failed:
		err = errors.New(result.Error)
	case result.Outcome == state.Cancelled:
		err = errors.New("the departure was called off")
	}
	return result, err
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
