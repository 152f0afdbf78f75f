package command

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"slipway/internal/cli"
	"slipway/internal/fleet/desk"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/fleet/surge"
	"slipway/internal/host/printable"
	"slipway/internal/kube"
)

func rollCommand() *urfave.Command {
	return &urfave.Command{
		Name: "roll", ArgsUsage: " ",
		Usage: "reboot each node into the system that was deployed to it",
		Description: `Control planes go first, one at a time, then one worker alone, and then the rest, as their slots
allow. It stops at the first failure. If it is interrupted, the nodes that have begun finish by
themselves, and running it again goes on.

Examples:
  colmena apply boot && slipway-fleet roll
  slipway-fleet roll --surge --selector pool=web --dry-run`,
		Flags: flags(
			selectorFlag(),
			&urfave.BoolFlag{Name: "dry-run", Usage: "print the plan, and change nothing"},
			&urfave.BoolFlag{Name: "surge", Usage: "start a Deployment's new pod elsewhere before its last ready one goes"},
			cli.DurationFlag("surge-timeout", "give such a pod `TIME` to be ready", 5*time.Minute),
			cli.DurationFlag("timeout", "stop at a node that stays in one state for `TIME`", 30*time.Minute),
		),
		Action: onCluster(runRoll),
	}
}

func runRoll(c *urfave.Context, client *kube.Client) error {
	if c.Args().Present() {
		return cli.Usagef("unexpected argument %q: to roll one node, give --selector kubernetes.io/hostname=NAME", c.Args().First())
	}
	selector, err := selectorOf(c)
	if err != nil {
		return err
	}
	defer client.KeepFresh()() // An API server that reboots closes no connection.
	d, err := desk.Open(c.Context, client)
	if err != nil {
		return err
	}
	surger, err := surgerOf(c, client)
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return printPlan(c, d, selector, surger)
	}

	var shown progress
	dismiss := func() {}
	options := desk.RollOptions{ID: desk.NewID(), Selector: selector, Timeout: c.Duration("timeout")}
	if surger != nil {
		options.Surge = surger.Prepare
	}
	ctx, interrupt := context.WithCancel(c.Context)
	defer interrupt()
	options.Planned = func(plan desk.Plan) {
		if c.String("output") != "json" {
			_ = cli.Print(c, nil, describePlan(plan)) // The result's own print reports a closed output.
		}
		if len(plan.Nodes) > 0 {
			dismiss = startAfterRoll(c, client, options.ID)
			shown = startProgress(c)
			context.AfterFunc(c.Context, interrupt)
			d.Show = func(fleet *desk.Fleet) { shown.show(fleet.Status(selector)) }
		}
	}
	result, err := d.Roll(ctx, options)
	if !result.Tainted {
		dismiss()
	}
	if shown != nil {
		d.Show(d.Fleet)
		shown.close()
	}
	if len(result.UnderWay) > 0 {
		slog.Info(fmt.Sprintf("The reboot of %s has begun, and goes on without this command", member.List(result.UnderWay)))
	}
	text := fmt.Sprintf("Every node runs its next system and is healthy: %d rebooted", len(result.Done))
	if ignored := result.Plan.Ignored; len(ignored) > 0 {
		text += ", and " + member.List(ignored) + " ignored"
	}
	return finish(c, result, text, err)
}

func surgerOf(c *urfave.Context, client *kube.Client) (*surge.Surger, error) {
	if !c.Bool("surge") {
		return nil, nil
	}
	config, transport, err := client.Transport()
	if err != nil {
		return nil, err
	}
	clientset, err := kubernetes.NewForConfigAndClient(config, transport)
	return &surge.Surger{Client: clientset, Timeout: c.Duration("surge-timeout")}, err
}

func printPlan(c *urfave.Context, d *desk.Desk, selector labels.Selector, surger *surge.Surger) (err error) {
	var preview struct {
		desk.Plan
		Paused string            `json:"paused,omitempty"`
		Surge  []surge.Candidate `json:"surge,omitempty"`
	}
	if preview.Plan, err = d.Plan(c.Context, selector); err != nil {
		return err
	}
	text := describePlan(preview.Plan)
	for _, node := range preview.Nodes {
		if surger == nil {
			break
		}
		found, err := surger.Survey(c.Context, []string{node.Name}, []string{node.Name})
		if err != nil {
			return err
		}
		preview.Surge = append(preview.Surge, found...)
	}
	for _, candidate := range preview.Surge {
		if candidate.LeftAlone == "" {
			text += fmt.Sprintf("Deployment %s would start a pod elsewhere before %s goes\n", candidate.Deployment, candidate.Node)
		} else {
			text += fmt.Sprintf("Deployment %s would have no ready pod for a while, since %s\n", candidate.Deployment, candidate.LeftAlone)
		}
	}
	if preview.Paused = printable.Line(d.Lock.Paused); preview.Paused != "" {
		text += "Reboots are paused, until 'slipway-fleet resume': " + preview.Paused
	}
	return cli.Print(c, preview, text)
}

func describePlan(plan desk.Plan) string {
	var text strings.Builder
	if len(plan.Nodes) == 0 {
		text.WriteString("No node needs a reboot\n")
	}
	heading := ""
	for _, node := range plan.Nodes {
		next := fmt.Sprintf("Then, in the group %s, %d at a time:", printable.Line(node.Group), node.Slots)
		if node.Mending {
			next = "First those that are not healthy:"
		} else if node.Group == lock.ControlPlaneGroup {
			next = "The control planes, one at a time:"
		} else if node.Canary {
			next = "The canary, alone:"
		}
		if next != heading {
			heading = next
			text.WriteString(heading + "\n")
		}
		line := fmt.Sprintf("%s: %s", node.Name, node.Why)
		if node.From.Path != node.To.Path {
			line = fmt.Sprintf("%s: from %s to %s, since %s", node.Name, node.From, node.To, node.Why)
		}
		text.WriteString("  " + printable.Line(line) + "\n")
	}
	for _, rest := range []struct {
		heading string
		names   []string
	}{{"Current", plan.Current}, {"Ignored", plan.Ignored}, {"Not Ready, and each taking up a slot", plan.Away}} {
		if len(rest.names) > 0 {
			text.WriteString(rest.heading + ": " + member.List(rest.names) + "\n")
		}
	}
	return text.String()
}
