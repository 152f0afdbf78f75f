package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
)

func joinCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "join",
		Usage: "undo 'slipway leave', and wait until the node is Ready",
		Description: `It also brings back a Node that an administrator deleted, by restarting kubelet.

Example:
  slipway join`,
		Flags: slices.Concat(
			clusterFlags(cli.DurationFlag("timeout", "give up after `TIME`", defaultDrainTimeout), kubeletUnitFlag(defaultKubeletUnit), bundledFlag()),
			hookFlags(),
		),
		Action: withMachine(usual, runJoin),
	}
}

func runJoin(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	node, err := t.find(c)
	// With k3s and RKE2, the way to the API server is part of the unit that is stopped.
	mustStartFirst := isCutOff(err) && (t.store.HasLeft() || machine.Host.IsStopped(c.Context, machine.KubeletUnit))
	if err != nil && !errors.Is(err, kube.ErrNoNode) && !mustStartFirst {
		return err
	}
	if err := t.requireHere("joining would restart this machine's kubelet"); err != nil {
		return err
	}
	if err := machine.Join(c.Context, node); err != nil {
		return err
	}

	slog.Info(fmt.Sprintf("Waiting, for at most %s, for kubelet to report Node %s Ready", c.Duration("timeout"), t.node))
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	for updates := t.client.FollowNode(ctx, kube.Pace{Relist: time.Minute, MaxBackoff: 2 * time.Second}); ; {
		select {
		case update := <-updates:
			if node := kube.Current(update); node != nil && kube.ReadyIn(node, t.boot) {
				if mustStartFirst { // The Node may have outlived the leave, with its cordon.
					if err := machine.Join(ctx, node); err != nil {
						return err
					}
				}
				if err := machine.BackOut(ctx); err != nil {
					slog.Warn("The departure is not wholly undone yet: " + err.Error())
				}
				return cli.Print(c, nil, fmt.Sprintf("Node %s has joined", t.node))
			}
		case <-ctx.Done():
			return fmt.Errorf("the Node %s is not Ready: see 'journalctl -u %s'", t.node, c.String("kubelet-unit"))
		}
	}
}
