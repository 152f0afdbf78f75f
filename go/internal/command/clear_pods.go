package command

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/host/systemd"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/sandbox/cleanup"
)

func clearPodsCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "clear-pods",
		Usage: "remove the pod sandboxes of a Node that is proven deleted or replaced",
		Description: `In a shutdown it also stops, with their preStop hooks and grace periods, the containers that it
may not remove. Storage pods go after the pods that may use them.

Examples:
  slipway clear-pods --dry-run
  slipway clear-pods --cri-socket /run/k3s/containerd/containerd.sock`,
		Flags: clusterFlags(
			criSocketFlag(), criUnitFlag(), keepSandboxesFlag(), evictLastFlag(),
			kubeletUnitFlag(defaultKubeletUnit), bundledFlag(), controlPlaneFlag(),
			cli.DurationFlag("timeout", "give up after `TIME`", defaultDrainTimeout),
			cli.DurationFlag("api-patience", "let a silent API server delay a whole shutdown, or the end of a leave, by `TIME`", defaultAPIPatience),
			&urfave.BoolFlag{Name: "shutdown", DefaultText: "ask systemd", Usage: "the machine is going down, so stop whatever is not removed"},
			&urfave.BoolFlag{Name: "kubelet-stopped", Usage: "kubelet is not running, so it may not have written its kubeconfig yet"},
			&urfave.BoolFlag{Name: "dry-run", Usage: "print what would go, and change nothing"},
			cli.OutputFlag(),
		),
		Action: onNode(lenient, runClearPods),
	}
}

func cleanupOptions(c *urfave.Context, t target, rules drain.Rules) cleanup.Options {
	options := cleanup.Options{
		Store: t.store, Cluster: t.client, Socket: c.String("cri-socket"), Rules: rules,
		LockFile:    filepath.Join(c.String("state-dir"), "clean-up.lock"),
		RuntimeUnit: c.String("cri-unit"), APIPatience: lifecycle.ClearPatience,
		Keep: c.Bool("keep-sandboxes") || t.lostSetting(c, "keep-sandboxes"), ControlPlane: c.Bool("control-plane"),
	}
	if c.Bool("bundled") {
		options.BundledUnit = c.String("kubelet-unit")
	}
	return options
}

func runClearPods(c *urfave.Context, t target) error {
	rules, _, err := podRules(c)
	if err != nil {
		return err
	}
	options := cleanupOptions(c, t, rules)
	options.Timeout, options.DryRun = c.Duration("timeout"), c.Bool("dry-run")
	options.Shutdown = c.Bool("shutdown")
	var unsure error
	if !c.IsSet("shutdown") {
		options.Shutdown, unsure = systemd.Stopping(c.Context)
	}
	view, _ := t.store.View() // The clean-up reports an unreadable file.
	if options.Shutdown {
		options.APIPatience = lifecycle.PatienceLeft(view.Current(), c.Duration("api-patience"))
	} else if err := t.checkKubeconfig(); err != nil && (view.Record != nil || !c.Bool("kubelet-stopped")) {
		return err // Before a first boot's TLS bootstrap, there is rightly no kubeconfig.
	} else if t.store.HasLeft() && view.Current() != nil {
		options = afterLeave(c, options)
	}

	result, err := cleanup.Run(c.Context, options)
	switch {
	case c.String("output") == "json":
		return errors.Join(unsure, err, cli.Print(c, result, ""))
	case errors.Is(err, cleanup.ErrRuntimeAway) && unsure == nil:
		slog.Info("Nothing is cleared for now: " + err.Error())
		return cli.ErrReported
	case err == nil && view.Record == nil && len(result.Stopped) == 0 && (cli.UnderSystemd() || c.Bool("kubelet-stopped")):
		// A first boot. The daemon records the Node once kubelet has registered it.
		slog.Info("Nothing to clear: no Node has been recorded on this machine yet")
	case err == nil && cli.UnderSystemd():
		slog.Info(result.Summary())
	case err == nil:
		err = cli.Print(c, result, describeCleanup(result))
	case len(result.Stopped)+len(result.Removed) > 0 && len(result.Survivors) == 0:
		slog.Info(result.Summary())
	}
	return errors.Join(unsure, err)
}

// afterLeave makes a clean-up patient: no kubelet waits for it, and no later one follows by itself.
func afterLeave(c *urfave.Context, options cleanup.Options) cleanup.Options {
	options.APIPatience = c.Duration("api-patience")
	options.AwaitDeletion = true
	return options
}

func describeCleanup(result cleanup.Result) string {
	var text strings.Builder
	if result.DryRun {
		for _, sandbox := range result.Removed {
			fmt.Fprintf(&text, "Would remove sandbox %.12s of pod %s\n", sandbox.ID, sandbox.Pod)
		}
	}
	return text.String() + result.Summary()
}
