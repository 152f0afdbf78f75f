package command

import (
	"fmt"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/lifecycle"
)

func powerOffCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "power-off",
		Usage: "power off soon, stopping every pod in place, as for a UPS",
		Description: `It takes no slot, runs no hook, evicts nothing and needs no API server. It cuts short any drain.
Pods get their preStop hooks and grace periods, within three quarters of the time, and start again
at the boot. Five seconds before the end, systemd stops waiting for the units that remain.

Example:
  slipway power-off --within 90s`,
		Flags: clusterFlags(
			cli.DurationFlag("within", "be off within `TIME`, which is at least 20s", 2*time.Minute),
			powerOffCommandFlag(),
		),
		Action: withMachine(lenient, runPowerOff),
	}
}

func runPowerOff(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	within, now := c.Duration("within"), boot.Uptime()
	if within < lifecycle.LeastPowerOffTime {
		return cli.Usagef("--within %s leaves pods no time to stop: give at least %s", within, lifecycle.LeastPowerOffTime)
	}
	if stored, _ := t.disk.Load(); !c.IsSet("node") && stored.Node != nil { // The daemon sets aside one that cannot be read.
		t.store.Node, t.node = stored.Node.Name, stored.Node.Name
	}
	t.locate(nil)
	if err := t.requireHere("this one would be powered off"); err != nil {
		return err
	}
	_, err := machine.Do(c.Context, lifecycle.PowerOffWithin(now, within))
	if err != nil {
		return err
	}
	return cli.Print(c, nil, fmt.Sprintf("The machine is off within %s, and its pods stop in place", within))
}
