package command

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/hardware"
)

func prepareCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "prepare",
		Usage: "set up hugepages, SR-IOV and kernel arguments before kubelet starts",
		Description: `Brings the machine to the state that services.slipway.hardware declares, and restarts a running
kubelet if that changed anything. If any part is refused, nothing is touched. It reboots only for a
required kernel argument, only once, and only a node that has never joined.

Examples:
   slipway prepare --dry-run                    print the plan
   slipway prepare --dry-run --config new.json  try another declaration
   slipway prepare                              carry the plan out`,
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "config", Value: hardware.ConfigPath, Usage: "read the declared hardware from `FILE`"},
			&urfave.BoolFlag{Name: "dry-run", Usage: "print the plan, and change nothing"},
			&urfave.BoolFlag{Name: "gate", Usage: "for kubelet's unit: exit 0 if kubelet may start, and record that it does"},
			cli.DurationFlag("device-wait", "at boot, wait up to `TIME` for a declared device to appear", 0),
			cli.DurationFlag("timeout", "give up after `TIME`", 4*time.Minute),
			cli.StateDirFlag(), cli.OutputFlag(), cli.LogLevelFlag(),
		},
		Action: prepareHardware,
	}
}

func prepareHardware(c *urfave.Context) error {
	ctx, cancel := context.WithTimeout(c.Context, c.Duration("timeout"))
	defer cancel()
	options := hardware.Options{
		ConfigPath: c.String("config"), StateDir: c.String("state-dir"), DryRun: c.Bool("dry-run"), DeviceWait: c.Duration("device-wait"),
	}
	if c.Bool("gate") {
		if options.DryRun {
			return cli.Usagef("--gate and --dry-run do not go together: give one")
		}
		return hardware.Gate(ctx, options)
	}
	result, err := hardware.Prepare(ctx, options)
	if errors.As(err, new(hardware.InvalidError)) {
		return cli.Usagef("%w", err)
	}
	if err != nil && len(result.Actions) == 0 {
		return err
	}
	return errors.Join(err, cli.Print(c, result, describePreparation(result, options.DryRun)))
}

func describePreparation(result hardware.Result, dryRun bool) string {
	var text strings.Builder
	prefix := "done:"
	if dryRun {
		prefix = "would"
	}
	for _, action := range result.Actions {
		fmt.Fprintln(&text, prefix, action)
	}
	for _, difference := range result.Pending {
		fmt.Fprintln(&text, "pending:", difference)
	}
	if text.Len() == 0 {
		return "the hardware is as declared"
	}
	return text.String()
}
