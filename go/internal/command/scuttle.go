package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/daemon"
	"slipway/internal/daemon/agent"
	"slipway/internal/daemon/metrics"
	"slipway/internal/daemon/notice"
	"slipway/internal/fleet/member"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
)

func scuttleCommand() *urfave.Command {
	const cloud = "Cloud notices"
	return &urfave.Command{
		Name:  "scuttle",
		Usage: "run the daemon that drains the node when the machine leaves",
		Description: `It takes poseidon/scuttle's flags and defaults, so SIGTERM drains the node and deletes its Node.
With --shutdown-only, only a shutdown or a cloud notice does.

Examples:
  slipway scuttle --shutdown-only --delete=terminating --kubelet-unit kubelet.service
  slipway scuttle -platform=aws -delete=false`,
		Flags: departureFlags(append(rebootFlags(),
			&urfave.BoolFlag{Name: "uncordon", Value: true, Usage: "lift the last departure's cordon once the node is Ready"},
			&urfave.BoolFlag{Name: "drain", Value: true, Usage: "cordon the node and evict its pods when it leaves"},
			deleteFlag(daemon.DeleteAlways, "delete the Node, with =`WHEN`: true, false, or terminating for when the provider ends the machine"),
			cli.DurationFlag("drain-timeout", "let a departure take `TIME`", defaultDrainTimeout),
			cli.DelayFlag("power-off-limit", "the hypervisor cuts the power `TIME` after its power button; 0 is the platform's limit, if it has one"),
			&urfave.BoolFlag{Name: "shutdown-only", Usage: "on SIGTERM outside a shutdown, exit and evict nothing"},
			kubeletUnitFlag(""), criSocketFlag(), criUnitFlag(), bundledFlag(), keepSandboxesFlag(),
			&urfave.StringFlag{Name: "metrics-address", Usage: "serve Prometheus metrics on `[HOST:]PORT`; without a host, on loopback"},
			&urfave.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true},
			cli.InCategory(cloud, cli.ChoiceFlag("platform", "heed the notices of `CLOUD`", append([]string{"none"}, notice.Platforms...)...)),
			cli.InCategory(cloud, cli.DurationFlag("notice-lead", "act on an event `TIME` before it, or --drain-timeout if that is longer", 15*time.Minute)),
			&urfave.StringFlag{Category: cloud, Name: "metadata-url", DefaultText: "the platform's", Usage: "the metadata service's base `URL`"},
			&urfave.BoolFlag{Category: cloud, Name: "rebalance", Usage: "also drain on AWS's advice that a spot instance is at risk"},
			&urfave.BoolFlag{Category: cloud, Name: "approve-notices", Usage: "let Azure begin an event for this machine alone as soon as it is drained"},
			cli.ListFlag("accept-request", "let slipway-fleet ask for `WORD`: reboot or power-off"),
			powerOffCommandFlag(),
		)...),
		Action: func(c *urfave.Context) error {
			err := withMachine(lenient, runScuttle)(c)
			if errors.Is(err, daemon.ErrRenamed) {
				return startAgain()
			}
			return err
		},
	}
}

// startAgain replaces the process, since all its parts are made for one Node.
func startAgain() error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	return syscall.Exec(program, os.Args, os.Environ())
}

func runScuttle(c *urfave.Context, t target, machine *lifecycle.Machine) error {
	if c.Bool("version") {
		return cli.Print(c, nil, cli.Version)
	}
	// TLS bootstrap writes the kubeconfig later, and a unit must protect the node's containers even without one.
	if err := t.checkKubeconfig(); err != nil && !c.Bool("shutdown-only") && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := checkPowerOffLimit(c.Duration("power-off-limit").String()); err != nil {
		return cli.Usagef("%w", err)
	}
	notices, err := noticeOptions(c, t)
	if err != nil {
		return err
	}
	accepts, err := acceptedRequests(c, t)
	if err != nil {
		return err
	}
	var metricsAddress string
	if text := c.String("metrics-address"); text != "" {
		if metricsAddress, err = metrics.ParseAddress(text); err != nil {
			return cli.Usagef("--metrics-address: %w", err)
		}
	}

	if configured := strings.ToLower(c.String("node")); configured != "" && configured != t.node {
		slog.Info(fmt.Sprintf("Looking after Node %s, whose credential this is, and not %s", t.node, configured))
	}

	debug.SetGCPercent(25) // It idles on every node, with a heap so small that collecting it costs nothing.
	t.store.Place, machine.KeepCordon = state.Here, !c.Bool("uncordon")
	sandboxes := cleanupOptions(c, t, machine.Rules)
	sandboxes.Timeout = c.Duration("drain-timeout")
	system := daemon.NewSystemd(c.Duration("drain-timeout"))
	defer system.Close()
	config := daemon.Config{
		Machine: machine, Init: system, Sandboxes: daemon.Runtime(sandboxes), CheckKubeconfig: t.client.Check, SetAside: t.disk.SetAside,
		CredentialNode: t.client.CredentialNode,
		Drain:          c.Bool("drain"), Delete: daemon.DeletePolicy(c.String("delete")),
		DrainTimeout: c.Duration("drain-timeout"), ShutdownOnly: c.Bool("shutdown-only"),
		PowerOffLimit: cmp.Or(c.Duration("power-off-limit"), notice.PowerOffLimit(c.String("platform"))),
		Agent:         agent.Config{Version: cli.Version, Accepts: accepts, LockTimeout: c.Duration("lock-timeout"), DrainTimeout: c.Duration("drain-timeout")},
	}
	if t.lostSetting(c, "delete") {
		config.Delete = daemon.DeleteNever
	}

	// These go on through the drain that SIGTERM starts.
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(context.WithoutCancel(c.Context))
	defer cancel()
	if metricsAddress != "" {
		server := metrics.New(metricsAddress, metrics.Sources{
			Version: cli.Version, Store: t.store, Inhibiting: system.Inhibiting, Systems: machine.Systems.Survey, Certificate: t.client.Certificate,
		})
		notices.Failed = server.CountMetadataFailure
		background.Go(func() { server.Serve(ctx) })
	}
	if notices.Platform != "none" {
		changes := make(chan []notice.Notice)
		config.Notices = changes
		if c.Bool("approve-notices") {
			config.Approve = notices.Approve
		}
		background.Go(func() { notice.Watch(ctx, notices, changes) })
	}
	return daemon.Run(c.Context, config)
}

// acceptedRequests is none if a setting is lost, as `slipway reboot` would refuse then.
func acceptedRequests(c *urfave.Context, t target) (accepts []member.Word, err error) {
	for _, text := range cli.List(c, "accept-request") {
		word, err := member.ParseAccepted(text)
		if err != nil {
			return nil, cli.Usagef("--accept-request: %w", err)
		}
		accepts = append(accepts, word)
	}
	if len(accepts) > 0 && slices.ContainsFunc(t.settings.Faults, func(f cli.Fault) bool { return f.Concerns(c) }) {
		slog.Warn("Taking no request of slipway-fleet until " + t.settings.Path + " is mended, and the daemon restarted")
		return nil, nil
	}
	return accepts, nil
}

func noticeOptions(c *urfave.Context, t target) (notice.Options, error) {
	options := notice.Options{
		Platform: c.String("platform"), URL: c.String("metadata-url"), Rebalance: c.Bool("rebalance"),
		Lead: max(c.Duration("notice-lead"), c.Duration("drain-timeout")), Untimed: c.Duration("drain-timeout"),
	}
	if err := checkMetadataURL(options.URL); err != nil && c.IsSet("metadata-url") {
		return options, cli.Usagef("%w", err)
	}
	if !c.IsSet("metadata-url") && slices.ContainsFunc(t.settings.Faults, func(f cli.Fault) bool { return f.Key == "metadata-url" }) {
		options.Platform = "none" // The usual address is not the one that was meant.
		return options, nil
	}
	if options.Rebalance && options.Platform != "aws" && !t.lostSetting(c, "platform") {
		return options, t.tolerate(errors.New("only AWS gives rebalance advice: add --platform aws, or drop --rebalance"), "rebalance", "platform")
	}
	if c.Bool("approve-notices") && options.Platform != "azure" && !t.lostSetting(c, "platform") {
		return options, t.tolerate(errors.New("only Azure's events can be approved: add --platform azure, or drop --approve-notices"), "approve-notices", "platform")
	}
	return options, nil
}
