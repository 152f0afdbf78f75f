package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/systemd"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/state"
)

func joinCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "join",
		Usage: "undo 'slipway leave', and wait until the node is Ready",
		Description: `It also brings back a Node that an administrator deleted, by restarting kubelet.

Example:
  slipway join`,
		Flags:  clusterFlags(cli.DurationFlag("timeout", "give up after `TIME`", defaultDrainTimeout), kubeletUnitFlag(defaultKubeletUnit)),
		Action: onNode(runJoin),
	}
}

func runJoin(c *urfave.Context, t target) error {
	client, node, err := t.find(c)
	if err != nil && !errors.Is(err, kube.ErrNoNode) {
		return err
	}
	stored, err := t.store.Load()
	if current := stored.Current(t.bootID); current != nil && current.Trigger == state.Leave {
		_, err = lifecycle.CallOff(t.store, t.bootID)
	}
	if err != nil {
		return err
	}
	left := t.store.HasLeft()
	if err := t.store.SetLeft(false); err != nil {
		return fmt.Errorf("%w: run this as root", err)
	}
	if node != nil {
		if mark, _ := cordon.Marked(node); mark.Reason == state.Leave {
			if _, err := uncordon(c.Context, client); err != nil {
				return err
			}
		}
	}
	if unit := c.String("kubelet-unit"); (node == nil || left) && systemd.Running() {
		if err := systemd.Restart(c.Context, unit); err != nil {
			return fmt.Errorf("cannot start %s: %w: check --kubelet-unit", unit, err)
		}
	}

	slog.Info(fmt.Sprintf("Waiting, for at most %s, for kubelet to report Node %s Ready", c.Duration("timeout"), t.node))
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	for updates := client.FollowNode(ctx, kube.Pace{Relist: time.Minute, MaxBackoff: 2 * time.Second}); ; {
		select {
		case update := <-updates:
			if node := kube.Current(update); node != nil && kube.ReadyIn(node, t.bootID) {
				return cli.Print(c, nil, fmt.Sprintf("Node %s has joined", t.node))
			}
		case <-ctx.Done():
			return fmt.Errorf("the Node %s is not Ready: see 'journalctl -u %s'", t.node, c.String("kubelet-unit"))
		}
	}
}
