package command

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/host/systemd"
	"slipway/internal/host/volatile"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cleanup"
)

func leaveCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "leave",
		Usage: "drain the node, delete its Node, and keep kubelet stopped until 'slipway join'",
		Description: `Pods that are still blocked at the timeout stay, as do the Node and its cordon, and the
command exits 1. Once the Node is deleted, it waits for scuttle-clear-pods.service to stop the
last pods, within that unit's own limit, and exits 1 if any may still run. Static pods on the
host's network are left running. So are all the last pods where that unit is absent, or is
set to keep sandboxes.

An agent of k3s or RKE2 can join again only with a join token that is still valid.

Example:
  slipway leave --timeout 30m`,
		Flags: departureFlags(append(etcdFlags(),
			drainTimeoutFlag(), kubeletUnitFlag(defaultKubeletUnit), bundledFlag(), criSocketFlag(),
			&urfave.BoolFlag{Name: "keep-sandboxes", Usage: "the clean-up's unit has this setting too, so the last pods are meant to run on"},
			&urfave.BoolFlag{Name: "force", Usage: "take a control-plane or etcd node out too, if etcd can spare it"},
		)...),
		Action: withMachine(strict, runLeave),
	}
}

func runLeave(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	if err := checkDelay(machine, t.drainTimeout(c)); err != nil {
		return err
	}
	if t.locate(nil); machine.Bundled && t.store.Place == state.Here && t.store.HasLeft() && machine.Host.IsStopped(c.Context, machine.KubeletUnit) {
		return finishLeave(c, t, machine) // The API server cannot be asked without that unit.
	}
	node, err := t.find(c)
	switch stored, _ := t.store.Load(); {
	case err != nil && (!errors.Is(err, kube.ErrNoNode) || stored.Node == nil || stored.Node.Name != t.node):
		return err
	case !c.Bool("force") && (machine.ControlPlane || (node != nil && lifecycle.IsControlPlane(node))):
		return cli.Usagef("Node %s belongs to the control plane: move its etcd member first, then add --force", t.node)
	}
	if err := t.requireHere("leaving would stop this machine's kubelet"); err != nil {
		return err
	}
	if err := requireBundledCleanUp(c, machine); err != nil {
		return err
	}
	warnOfLeaving(c, machine)

	result, err := t.carryOut(c, machine, state.Request{
		Kind: lifecycle.Leave, Why: "an operator is taking it out for good", Deadline: boot.Uptime() + t.drainTimeout(c), Evict: true, Delete: true,
	})
	if err != nil && result.Departure == 0 {
		return err
	} else if err != nil {
		return withUndo(fmt.Errorf("%w: run this again to go on, or 'slipway join' to undo it", err), result.Undo)
	}
	return finishLeave(c, t, machine)
}

// clearsPods reports whether the last pods are meant to stop with kubelet.
func clearsPods(c *urfave.Context, machine *lifecycle.Machine, unit systemd.Unit) bool {
	return unit.Exists() && machine.KubeletUnit != "" && !c.Bool("keep-sandboxes")
}

// requireBundledCleanUp checks that the one clean-up that k3s or RKE2 allows will run. It is a started unit's ExecStop.
func requireBundledCleanUp(c *urfave.Context, machine *lifecycle.Machine) error {
	if !machine.Bundled || !systemd.Running() {
		return nil
	}
	unit, err := systemd.ReadUnit(c.Context, cleanup.Unit)
	if err == nil && clearsPods(c, machine, unit) && !unit.Active() {
		return fmt.Errorf("%s is not started, so it would not stop the last pods: run 'systemctl start %s %[1]s', or add --keep-sandboxes",
			cleanup.Unit, machine.KubeletUnit)
	}
	return err
}

// finishLeave succeeds only once the last pods have stopped, since an operator may destroy a machine that has left.
func finishLeave(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	unit, err := waitForCleanUp(c.Context)
	switch {
	case err != nil:
		err = fmt.Errorf("%w: see 'journalctl -u %s'", err, cleanup.Unit)
	case !clearsPods(c, machine, unit) || !t.store.HasLeft():
	case !machine.Bundled:
		err = repeatCleanUp(c, t)
	case unit.CommandFailed("ExecStop"): // The runtime or the way to the API server has gone with kubelet's unit.
		err = fmt.Errorf("the clean-up failed: see 'journalctl -u %s', then reboot the machine, or join and leave again", cleanup.Unit)
	}
	if !t.store.HasLeft() {
		return fmt.Errorf("the Node %s has not left, since an operator ran 'slipway join' meanwhile", t.node)
	}
	if err != nil {
		return fmt.Errorf("the Node %s is deleted, but its last pods may still be running until a leave succeeds: %w", t.node, err)
	}
	return cli.Print(c, nil, fmt.Sprintf("Node %s has left, and stays out until 'slipway join'", t.node))
}

// waitForCleanUp returns the unit that stops with kubelet, once it has. Without systemd there is none.
func waitForCleanUp(ctx context.Context) (systemd.Unit, error) {
	if !systemd.Running() {
		return nil, nil
	}
	queued, err := systemd.IsAboutToStop(ctx, cleanup.Unit)
	if queued {
		slog.Info("Waiting for " + cleanup.Unit + " to stop the pods that are left")
		err = systemd.WaitForStop(ctx, cleanup.Unit)
	}
	if err != nil {
		return nil, err
	}
	return systemd.ReadUnit(ctx, cleanup.Unit)
}

// repeatCleanUp removes whatever the unit has left, which would otherwise stay until kubelet's next start.
func repeatCleanUp(c *urfave.Context, t target) error {
	rules, _, err := podRules(c)
	if err != nil {
		return err
	}
	options := cleanupOptions(c, t, rules)
	options.Timeout = t.drainTimeout(c)
	result, err := cleanup.Run(c.Context, afterLeave(c, options))
	if err == nil && len(result.Removed) > 0 {
		slog.Info(result.Summary())
	}
	return err
}

// warnOfLeaving tells what can go wrong afterwards.
func warnOfLeaving(c *urfave.Context, machine *lifecycle.Machine) {
	if machine.Bundled && !machine.ControlPlane {
		slog.Warn("Once its Node is deleted, a k3s or RKE2 agent can join again only with a join token that is still valid")
	}
	if dir := c.String("state-dir"); volatile.Is(dir) {
		slog.Warn("The node joins again at its next boot, which empties " + dir + ": put that on a disk, or power the machine off")
	}
}
