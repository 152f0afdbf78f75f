package command

import (
	"errors"
	"fmt"
	"log/slog"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/boot"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

func rebootCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "reboot",
		Usage: "pass the gates, take a slot in the fleet lock, drain, and reboot",
		Description: `A drain that is blocked backs out: the node is uncordoned, the slot is given back, and the
command exits 1. After the reboot, 'slipway lock return' gives the slot back. For another
machine's Node it needs --reboot-command.

The next try asks the pods that blocked first, and evicts no other while they block. With
--if-needed it also waits longer after each failure.

Examples:
  slipway reboot
  slipway reboot --if-needed --window 'Sat,Sun 02:00-05:00' --time-zone Europe/Berlin`,
		Flags: departureFlags(append(rebootFlags(),
			&urfave.BoolFlag{Name: "ignore-work", Usage: "let no pod postpone this reboot"},
			&urfave.BoolFlag{Name: "ignore-own-gates", Usage: "let no gate command or alert hold this reboot"},
			&urfave.BoolFlag{Name: "if-needed", Usage: "only for a new kernel, initrd, modules, arguments, Kubernetes or etcd, or if /run/reboot-required exists"},
			cli.ListFlag("window", "begin only within `'[DAYS] HH:MM-HH:MM'`"),
			&urfave.StringFlag{Name: "time-zone", Value: "Local", Usage: "read the windows in `ZONE`"},
			cli.DurationFlag("drain-timeout", "back out of the drain after `TIME`", defaultDrainTimeout),
			daemonsDeleteFlag(),
		)...),
		Action: withMachine(strict, runReboot),
	}
}

func runReboot(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	deadline, open, err := lockDeadline(c)
	if err != nil {
		return err
	}
	if err := checkDelay(machine, c.Duration("drain-timeout")); err != nil {
		return err
	}
	if c.Bool("ignore-work") {
		machine.Work = drain.Work{}
	}
	if c.Bool("ignore-own-gates") {
		machine.Gates.Commands, machine.Gates.Alerts = nil, nil
	}
	if t.locate(nil); c.Bool("if-needed") {
		if err := t.requireHere("--if-needed looks at this machine's system"); err != nil {
			return err
		}
	}
	need, err := rebootNeed(c, t, machine)
	switch {
	case err != nil:
		return err
	case need.Reason == "":
		return errors.Join(machine.BackOut(c.Context), machine.ForgetReboot(), cli.Print(c, nil, "No reboot is needed"))
	case !open:
		return errors.Join(machine.BackOut(c.Context), cli.Print(c, nil, "No maintenance window is open, so the reboot waits: "+need.Reason))
	}
	node, err := t.find(c)
	if err != nil {
		return err
	}
	if ours := t.store.Place == state.Here || (t.store.Place == state.Unknown && t.seemsOurs(node)); !ours && machine.RebootCommand == "" {
		return cli.Usagef("Node %s is not known to be this machine's, and logind would reboot this one: "+
			"run this on that machine, or give a --reboot-command that reboots it", t.node)
	}

	if t.store.Place == state.Elsewhere {
		warnOfADesk(t.node, machine)
	}

	result, err := t.carryOut(c, machine, state.Request{
		Kind: lifecycle.Reboot, Why: need.Reason, Goal: need.Goal, Evict: true, Unattended: c.Bool("if-needed"),
		Deadline: boot.Uptime() + time.Until(deadline), Timeout: c.Duration("drain-timeout"),
	})
	switch {
	case (errors.Is(err, lock.ErrPaused) || errors.Is(err, lifecycle.ErrPostponed)) && c.Bool("if-needed"):
		return errors.Join(result.Undo, cli.Print(c, nil, "The reboot waits: "+err.Error()))
	case errors.Is(err, lock.ErrPaused):
		err = fmt.Errorf("%w: run 'slipway lock resume' first", err)
	case errors.Is(err, lifecycle.ErrPostponed):
		err = fmt.Errorf("%w: run this again later, or add --ignore-work", err)
	case err == nil:
		return nil
	case result.Departure != 0 && result.Undo == nil:
		err = fmt.Errorf("backed out of the reboot: %w", err)
	}
	if len(result.Volumes) > 0 && c.Err() == nil {
		err = fmt.Errorf("%w: %s", err, drain.VolumeRemedy)
	}
	if len(result.Blocked) > 0 && c.Err() == nil {
		if advice := drain.InPlaceAdvice(c.Context, t.client, result.Blocked); advice != "" {
			err = fmt.Errorf("%w: %s", err, advice)
		}
	}
	return withUndo(err, result.Undo)
}

// warnOfADesk tells of the settings that another machine has of its own.
func warnOfADesk(node string, machine *lifecycle.Machine) {
	if machine.LockGroup == "" {
		slog.Warn(fmt.Sprintf("Taking a slot in the group that Node %s has published, or else in %s: if it is in another, stop this and give --lock-group",
			node, lifecycle.DefaultLockGroup))
	}
	if rules := machine.Rules; rules.AllInPlace || len(rules.InPlace)+len(rules.Stay) > 0 {
		slog.Warn(fmt.Sprintf("The daemon of Node %s evicts the pods that stay now, unless its own settings spare them: "+
			"if they do not, stop this and run it on that machine", node))
	}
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

func rebootNeed(c *urfave.Context, t target, machine *lifecycle.Machine) (reboot.Need, error) {
	view, err := t.store.View()
	if err != nil || !c.Bool("if-needed") {
		return reboot.Need{Reason: "an operator asked for a reboot"}, err
	}
	if t.store.HasLeft() {
		return reboot.Need{}, nil
	}
	systems, err := machine.Systems.Survey()
	switch rejection := view.Generations.Rejection(systems.Next); {
	case err != nil:
	case rejection != nil && systems.Need.Reason != "":
		err = lifecycle.Rejected(rejection)
	case lifecycle.Missed(view, systems):
		err = lifecycle.NotBrought(systems.Need.Reason)
	case systems.Need.Goal != "":
		err = systems.CheckLoader()
	}
	return systems.Need, err
}
