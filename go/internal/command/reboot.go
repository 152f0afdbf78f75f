package command

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/daemon"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/boot"
	"slipway/internal/host/systemd"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

func rebootCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "reboot",
		Usage: "take a slot in the fleet lock, drain, and reboot",
		Description: `A drain that is blocked backs out: the node is uncordoned, the slot is given back, and the
command exits 1. After the reboot, 'slipway lock return' gives the slot back.

Examples:
  slipway reboot
  slipway reboot --if-needed --window 'Sat,Sun 02:00-05:00' --time-zone Europe/Berlin`,
		Flags: departureFlags(
			&urfave.BoolFlag{Name: "if-needed", Usage: "only for a new kernel, initrd, modules or arguments, or if /run/reboot-required exists"},
			cli.ListFlag("window", "begin only within `'[DAYS] HH:MM-HH:MM'`"),
			&urfave.StringFlag{Name: "time-zone", Value: "Local", Usage: "read the windows in `ZONE`"},
			cli.DurationFlag("lock-timeout", "give up on a slot after `TIME`", time.Hour),
			cli.DurationFlag("drain-timeout", "back out of the drain after `TIME`", defaultDrainTimeout),
			deleteFlag(daemon.DeleteTerminating, "the daemon's own =`POLICY`, so that the lock knows whether the Node will be absent"),
			&urfave.StringFlag{Name: "reboot-command", DefaultText: "ask logind", Usage: "reboot by the shell `COMMAND`"},
			&urfave.StringFlag{Name: "root", Value: "/", Hidden: true},
		),
		Action: onNode(runReboot),
	}
}

func runReboot(c *urfave.Context, t target) error {
	machine, err := t.machine(c)
	if err != nil {
		return err
	}
	defer machine.Announcer.Close(lastWords)
	deadline, open, err := lockDeadline(c)
	if err != nil {
		return err
	}
	need, err := rebootNeed(c, t)
	switch {
	case err != nil:
		return err
	case need.Reason == "":
		return errors.Join(undoDeadReboot(c, t), cli.Print(c, nil, "No reboot is needed"))
	case !open:
		return errors.Join(undoDeadReboot(c, t), cli.Print(c, nil, "No maintenance window is open, so the reboot waits: "+need.Reason))
	}
	client, _, err := t.find(c)
	if err != nil {
		return err
	}

	err = takeSlot(c.Context, machine, client, c.String("delete") == string(daemon.DeleteAlways), deadline)
	if errors.Is(err, lock.ErrPaused) && c.Bool("if-needed") {
		return errors.Join(undoDeadReboot(c, t), cli.Print(c, nil, "The reboot waits: "+err.Error()))
	} else if errors.Is(err, lock.ErrPaused) {
		return fmt.Errorf("%w: run 'slipway lock resume' first", err)
	} else if err != nil {
		machine.Announcer.Tell(notify.News{Reason: "RebootBlocked", Warning: true, Quiet: true, First: true, Message: fmt.Sprintf("Node %s cannot reboot: %v", t.node, err)})
		return err
	}

	plan := state.Plan{Trigger: state.Reboot, Deadline: boot.Uptime() + c.Duration("drain-timeout"), Evict: true, Goal: need.Goal}
	if _, err = depart(c, machine, plan, need.Reason); err == nil {
		slog.Info("Rebooting")
		err = askForReboot(c)
	}
	if err == nil {
		return nil
	}
	if stored, _ := t.store.Load(); stored.Current(t.bootID) != nil && stored.Departure.Trigger.Regardless() {
		slog.Info("The machine is going down anyway, and keeps its slot")
		return nil
	}
	if undoErr := backOut(c.Context, t, client); undoErr != nil {
		return fmt.Errorf("%w; backing out failed too: %w: run 'slipway uncordon' and 'slipway lock release'", err, undoErr)
	}
	return fmt.Errorf("backed out of the reboot: %w", err)
}

// lockDeadline returns until when to wait for a slot, and whether a reboot may begin now.
func lockDeadline(c *urfave.Context) (time.Time, bool, error) {
	zone, err := time.LoadLocation(c.String("time-zone"))
	if err != nil {
		return time.Time{}, false, cli.Usagef("%w: name one like Europe/Berlin or UTC", err)
	}
	var windows []reboot.Window
	for _, text := range cli.List(c, "window") {
		window, err := reboot.ParseWindow(text)
		if err != nil {
			return time.Time{}, false, cli.Usagef("%w", err)
		}
		windows = append(windows, window)
	}
	deadline := time.Now().Add(c.Duration("lock-timeout"))
	closes, open := reboot.OpenUntil(windows, time.Now().In(zone))
	if open && closes.Before(deadline) {
		deadline = closes
	}
	return deadline, open || len(windows) == 0, nil
}

func rebootNeed(c *urfave.Context, t target) (reboot.Need, error) {
	stored, err := t.store.Load()
	if err != nil || !c.Bool("if-needed") {
		return reboot.Need{Reason: "an operator asked for a reboot"}, err
	}
	if t.store.HasLeft() {
		return reboot.Need{}, nil
	}
	need, err := reboot.Needed(c.String("root"))
	if last := stored.Departure; need.Goal != "" && last != nil && last.Goal == need.Goal && last.BootID != t.bootID && !last.Stayed {
		err = fmt.Errorf("%s, but the last reboot did not bring it: check the boot loader's default entry, then run 'slipway reboot'", need.Reason)
	}
	return need, err
}

func askForReboot(c *urfave.Context) error {
	line := c.String("reboot-command")
	if line == "" {
		if err := systemd.Reboot(c.Context); err != nil {
			return fmt.Errorf("logind will not reboot: %w: run this as root, and see 'systemd-inhibit --list'", err)
		}
	} else if output, err := exec.Command("/bin/sh", "-c", line).CombinedOutput(); err != nil {
		return fmt.Errorf("--reboot-command failed: %w: %.200s", err, bytes.TrimSpace(output))
	}
	return nil
}

// undoDeadReboot backs out of a reboot whose process was killed, and that is not to be resumed now.
func undoDeadReboot(c *urfave.Context, t target) error {
	stored, err := t.store.Load()
	if d := stored.Current(t.bootID); d == nil || d.Trigger != state.Reboot || d.Outcome != "" || boot.Uptime() < d.Seen+state.Stalled {
		return err
	}
	client, err := t.client()
	if err != nil {
		return err
	}
	return backOut(c.Context, t, client)
}

// backOut also works once the context has ended, as it has after Ctrl-C.
func backOut(ctx context.Context, t target, client *kube.Client) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultAPIPatience)
	defer cancel()
	_, stateErr := lifecycle.CallOff(t.store, t.bootID)
	node, err := client.Node(ctx)
	if err == nil {
		if mark, marked := cordon.Marked(node); marked && !mark.Held() {
			_, err = uncordon(ctx, client)
		}
	}
	if err == nil || errors.Is(err, kube.ErrNoNode) {
		_, err = lock.Release(ctx, client, t.node)
	}
	return errors.Join(stateErr, err)
}
