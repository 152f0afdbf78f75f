package command

import (
	"errors"
	"fmt"
	"log/slog"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

func nodeCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "node",
		Usage: "remember which Node this machine is, and check what became of it",
		Subcommands: []*urfave.Command{{
			Name:  "record",
			Usage: "remember the Node's UID, its cluster and its sandboxes",
			Description: `The daemon does this by itself. Only a recorded Node can be proven deleted.

Example:
  slipway node record --kubeconfig /var/lib/kubelet/kubeconfig`,
			Flags:  clusterFlags(criSocketFlag(), cli.OutputFlag()),
			Action: onNode(usual, runRecord),
		}, {
			Name:  "check",
			Usage: "print present, deleted, replaced or unknown, and why",
			Description: `Every doubt is unknown, and exits 1.

Example:
  slipway node check --output json`,
			Flags:  clusterFlags(cli.OutputFlag()),
			Action: onNode(usual, runCheck),
		}},
	}
}

func runRecord(c *urfave.Context, t target) error {
	if _, err := t.find(c); err != nil {
		return err
	}
	sandboxes, listErr := cri.ListIDs(c.Context, c.String("cri-socket"))
	if listErr != nil {
		slog.Warn("No sandbox is noted as this Node's: " + listErr.Error())
	}
	seen, err := t.client.Lookup(c.Context, t.node)
	switch {
	case err != nil:
		return err
	case seen.Node == nil:
		return fmt.Errorf("the Node was deleted meanwhile: %w", kube.ErrNoNode)
	case seen.Cluster == "":
		return cli.Usagef("%w", identity.ErrUnverified)
	}
	err = t.store.UpdateRecord(func(record *state.Node) *state.Node {
		if record = identity.Record(record, seen); listErr == nil && len(record.Former) == 0 {
			identity.Attribute(record, t.node, seen, sandboxes)
		}
		return record
	})
	if err != nil {
		return err
	}
	return cli.Print(c, map[string]any{"node": t.node, "uid": seen.Node.UID, "cluster": seen.Cluster},
		fmt.Sprintf("Recorded Node %s, with UID %s", t.node, seen.Node.UID))
}

func runCheck(c *urfave.Context, t target) error {
	stored, err := t.store.Load()
	var seen kube.Lookup
	if err == nil {
		seen, err = t.client.Lookup(c.Context, t.node)
	}
	finding := identity.Judge(stored.Node, t.node, seen)
	if err != nil {
		finding = identity.Doubt(t.node, err)
	}
	err = cli.Print(c, finding, fmt.Sprintf("%s (%s)", finding.Verdict, finding.Reason))
	if finding.Verdict == identity.Unknown {
		return errors.Join(cli.ErrReported, err)
	}
	return err
}
