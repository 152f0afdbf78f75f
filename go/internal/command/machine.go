package command

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"time"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/term"

	"slipway/internal/cli"
	"slipway/internal/cli/duration"
	"slipway/internal/daemon"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/shell"
	"slipway/internal/host/systemd"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// flushTimeout is how long Events and Slack may take once the work is done.
const flushTimeout = 2 * time.Second

// withMachine makes a command's action of a function that changes a node's lifecycle.
func withMachine(level strictness, action func(*urfave.Context, target, *lifecycle.Machine) error) urfave.ActionFunc {
	return onNode(level, func(c *urfave.Context, t target) error {
		settings, err := t.lifecycleSettings(c)
		if err != nil {
			return err
		}
		sinks, err := slackSinks(c, t.store)
		if err := t.tolerate(err, "channel-id", "token", "token-file"); err != nil {
			return err
		}
		if address := secret(c, "notify-url", "post to the webhook"); address != nil {
			sinks = append(sinks, notify.Webhook(address, t.node))
		}
		if level != lenient { // SIGHUP must not make the daemon drain.
			stop, err := cli.EndWithTerminal(c)
			defer stop()
			if err != nil {
				return err
			}
		}
		notifier := notify.New(append(sinks, notify.Events(t.client))...)
		defer notifier.Close(flushTimeout)
		return action(c, t, &lifecycle.Machine{
			Settings: settings, Store: t.store, Cluster: t.client, Boot: t.boot, Notifier: notifier, Host: host{isDaemon: level == lenient},
			Systems: reboot.Root(cmp.Or(c.String("root"), "/")),
		})
	})
}

// lifecycleSettings reads those of the flags that the command has.
func (t target) lifecycleSettings(c *urfave.Context) (lifecycle.Settings, error) {
	settings := lifecycle.Settings{
		UncordonChecks: cli.List(c, "uncordon-check"), HealthCommands: cli.List(c, "health-command"),
		APIPatience: cmp.Or(c.Duration("api-patience"), defaultAPIPatience), ControlPlane: c.Bool("control-plane"),
		LockGroup: c.String("lock-group"), LockSlots: 1, ShutdownDeletes: c.String("delete") == string(daemon.DeleteAlways),
		RebootCommand: c.String("reboot-command"), PowerOffCommand: c.String("power-off-command"), KubeletUnit: c.String("kubelet-unit"),
		DrainDelay: c.Duration("drain-delay"), Bundled: c.Bool("bundled"),
	}
	if c.IsSet("lock-slots") {
		settings.LockSlots = c.Int("lock-slots")
	}
	if err := cmp.Or(checkLockGroup(settings.LockGroup), checkLockSlots(strconv.Itoa(settings.LockSlots))); err != nil {
		return settings, cli.Usagef("%w", err)
	}
	hooks, err := parseHooks(cli.List(c, "hook"))
	if err := t.tolerate(err, "hook"); err != nil {
		return settings, err
	}
	settings.Hooks = hooks
	if settings.Gates, err = gateSettings(c); err != nil {
		return settings, err
	}
	settings.Rules, settings.Work, err = podRules(c)
	return settings, err
}

// podRules reads those of the flags about pods that the command has.
func podRules(c *urfave.Context) (rules drain.Rules, work drain.Work, err error) {
	rules = drain.Rules{AllInPlace: c.Bool("stop-all-in-place"), StuckAfter: cmp.Or(c.Duration("stuck-after"), drain.DefaultStuckAfter)}
	work = drain.Work{Annotated: c.Bool("postpone-for-annotated"), Limit: c.Duration("postpone-limit")}
	for _, text := range cli.List(c, "stop-in-place") {
		if err := checkInPlace(text); err != nil {
			return rules, work, cli.Usagef("--stop-in-place: %w", err)
		}
	}
	for flag, selectors := range map[string]*[]drain.Selector{
		"evict-last": &rules.Last, "never-evict": &rules.Stay, "stop-in-place": &rules.InPlace, "postpone-for": &work.Selectors,
	} {
		for _, text := range cli.List(c, flag) {
			selector, err := drain.ParseSelector(text)
			if err != nil {
				return rules, work, cli.Usagef("--%s: %w", flag, err)
			}
			*selectors = append(*selectors, selector)
		}
	}
	return rules, work, nil
}

// checkDelay refuses a delay after which a drain by choice would have no time left.
func checkDelay(machine *lifecycle.Machine, timeout time.Duration) error {
	if machine.DrainDelay >= timeout {
		return cli.Usagef("the --drain-delay of %s leaves nothing of the drain's %s: shorten it, or give the drain more time", machine.DrainDelay, timeout)
	}
	return nil
}

// drainTimeout is --timeout, or else the machine's drain-timeout.
func (t target) drainTimeout(c *urfave.Context) time.Duration {
	if c.IsSet("timeout") {
		return c.Duration("timeout")
	}
	return cmp.Or(t.machineTime("drain-timeout"), defaultDrainTimeout)
}

// machineValue is what the machine's file gives a flag that the command may not have, or empty.
func (t target) machineValue(flag string) string {
	if values := t.settings.Values[flag]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

func (t target) machineTime(flag string) time.Duration {
	value, _ := duration.Parse(t.machineValue(flag)) // The file's values are checked.
	return value
}

// carryOut does a request. This machine's hooks and checks are not for another's Node.
func (t target) carryOut(c *urfave.Context, machine *lifecycle.Machine, request state.Request) (lifecycle.Result, error) {
	if t.store.Place == state.Elsewhere {
		if len(machine.Hooks) > 0 && !t.settings.Applied("hook") {
			return lifecycle.Result{}, t.requireHere("hooks are undone only by a node's own daemon")
		}
		if t.settings.Applied("gate-command") {
			machine.Gates.Commands = nil
		}
		machine.Hooks, machine.UncordonChecks, machine.Gates.Etcd = nil, nil, nil
	}
	result, err := machine.Do(c.Context, request)
	if result.Undo != nil && err == nil {
		slog.Warn("What an earlier command left is not undone yet: " + result.Undo.Error())
	}
	return result, err
}

// withUndo adds to a request's failure that it could not be undone, if so.
func withUndo(err, undo error) error {
	if undo == nil {
		return err
	}
	return errors.Join(err, errors.New("backing out is not finished: "+undo.Error()+
		": the daemon goes on with it; without one, run 'slipway uncordon'"))
}

// host is the machine that we run on, which may have no systemd.
type host struct{ isDaemon bool }

func (host) Shell(ctx context.Context, command shell.Command) error {
	command.Foreground = command.Foreground && term.IsTerminal(int(os.Stdin.Fd()))
	return shell.Run(ctx, command)
}

func (host) Reboot(ctx context.Context) error { return systemd.Reboot(ctx) }

func (host) PowerOff(ctx context.Context, forceAfter time.Duration) error {
	return systemd.PowerOff(ctx, forceAfter)
}

func (host) GoingDown(ctx context.Context) bool { return systemd.GoingDown(ctx) }

func (host) RestartUnit(ctx context.Context, unit string) error {
	if !systemd.Running() {
		slog.Warn("There is no systemd here: restart kubelet yourself")
		return nil
	}
	return systemd.Restart(ctx, unit)
}

func (host) StopUnit(ctx context.Context, unit string) error {
	if !systemd.Running() || unit == "" {
		slog.Warn("There is no systemd here, or no --kubelet-unit: stop kubelet yourself, and keep it stopped")
		return nil
	}
	return systemd.Stop(ctx, unit)
}

func (host) IsStopped(ctx context.Context, unit string) bool {
	if !systemd.Running() {
		return false
	}
	down, _ := systemd.IsDown(ctx, unit) // Without an answer it is not known.
	return down
}

func (h host) Status(line string) {
	if h.isDaemon {
		systemd.Status(line)
	}
}
