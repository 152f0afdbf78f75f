package command

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/internal/cli"
	"slipway/internal/cli/duration"
	"slipway/internal/daemon/metrics"
	"slipway/internal/fleet/member"
	"slipway/internal/fleet/reboot"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
)

// strictness says what a fault in the machine's file of flags does to a command.
type strictness int

const (
	// usual refuses a file or a value that is invalid, and warns of the rest.
	usual strictness = iota
	// strict is for a command that evicts by choice or frees a slot, and so refuses whatever may have cost it a setting.
	strict
	// lenient only warns, since the node must be protected whatever the file says.
	lenient
	// silent leaves the faults to the command.
	silent
)

func readSettings(path string) *cli.Settings {
	var flags []urfave.Flag
	for _, command := range nodeCommands() {
		flags = append(flags, command.Flags...)
		for _, subcommand := range command.Subcommands {
			flags = append(flags, subcommand.Flags...)
		}
	}
	return cli.ReadSettings(path, cli.Shape{Flags: flags, Checks: map[string]func(string) error{
		"node":            checkNodeName,
		"lock-group":      checkLockGroup,
		"lock-slots":      checkLockSlots,
		"metadata-url":    checkMetadataURL,
		"log-level":       cli.CheckLogLevel,
		"evict-last":      parses(drain.ParseSelector),
		"never-evict":     parses(drain.ParseSelector),
		"stop-in-place":   checkInPlace,
		"power-off-limit": checkPowerOffLimit,
		"postpone-for":    parses(drain.ParseSelector),
		"hook":            parses(parseHook),
		"accept-request":  parses(member.ParseAccepted),
		"etcd-endpoint":   parses(parseURL),
		"prometheus-url":  parses(parseURL),
		"ignore-alerts":   parses(parsePattern),
		"only-alerts":     parses(parsePattern),
		"window":          parses(reboot.ParseWindow),
		"time-zone":       parses(time.LoadLocation),
		"metrics-address": parses(metrics.ParseAddress),
	}})
}

func applySettings(c *urfave.Context, level strictness) (*cli.Settings, error) {
	settings := readSettings("")
	if level == strict && c.Bool("dry-run") {
		level = usual
	}
	if level == usual || level == strict {
		for _, fault := range settings.Faults {
			if fault.Concerns(c) && (level == strict || fault.Invalid) {
				return nil, cli.Usagef("%s", fault.Message)
			}
		}
	}
	if err := settings.Apply(c); err != nil || level == silent {
		return settings, err
	}
	for _, fault := range settings.Faults {
		slog.Warn(fault.Message)
	}
	return settings, nil
}

func parses[T any](parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		_, err := parse(text)
		return err
	}
}

func checkNodeName(name string) error {
	if name = strings.ToLower(name); name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%q cannot be a Node's name: pass the one that 'kubectl get nodes' shows with --node", name)
	}
	return nil
}

// checkInPlace refuses a switch, which would pass for the name of a label.
func checkInPlace(text string) error {
	if text == "true" || text == "false" {
		return fmt.Errorf("%q is no pod selector: write one like app=db, or use --stop-all-in-place", text)
	}
	return parses(drain.ParseSelector)(text)
}

func checkPowerOffLimit(text string) error {
	if limit, _ := duration.Parse(text); limit > 0 && limit < lifecycle.LeastPowerOffTime {
		return fmt.Errorf("a --power-off-limit of %s leaves pods no time to stop: give at least %s", limit, lifecycle.LeastPowerOffTime)
	}
	return nil
}

func checkLockGroup(group string) error {
	if len(validation.IsValidLabelValue(group)) > 0 {
		return errors.New("the fleet lock takes a --lock-group of at most 63 letters, digits and dashes")
	}
	return nil
}

func checkLockSlots(text string) error {
	if slots, _ := strconv.Atoi(text); slots < 1 {
		return errors.New("the fleet lock takes a --lock-slots of at least 1")
	}
	return nil
}

func checkMetadataURL(text string) error {
	if _, err := parseURL(text); err != nil {
		return fmt.Errorf("--metadata-url %q is no base address: write it like http://127.0.0.1:1338", text)
	}
	return nil
}

const defaultHookTimeout = "60s"

var hookName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

func parseHook(text string) (lifecycle.Hook, error) {
	var fields struct {
		Name, When, Run, Undo string
		Timeout               json.RawMessage
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&fields)
	hook := lifecycle.Hook{Name: fields.Name, When: cmp.Or(fields.When, lifecycle.BeforeCordon), Run: fields.Run, Undo: fields.Undo}
	switch {
	case err != nil:
	case decoder.More():
		err = errors.New("there is more than one object")
	case !hookName.MatchString(hook.Name):
		err = errors.New("its name must be at most 63 letters, digits and dashes")
	case hook.When != lifecycle.BeforeCordon && hook.When != lifecycle.AfterDrain:
		err = fmt.Errorf("its when must be %s or %s", lifecycle.BeforeCordon, lifecycle.AfterDrain)
	case strings.TrimSpace(hook.Run) == "":
		err = errors.New("it has nothing to run")
	default:
		hook.Timeout, err = duration.Parse(cmp.Or(string(bytes.Trim(fields.Timeout, `"`)), defaultHookTimeout))
	}
	if err != nil {
		return hook, fmt.Errorf(`%w: write a hook like {"name": "noout", "when": "beforeCordon", "run": "…", "undo": "…", "timeout": "60s"}`, err)
	}
	return hook, nil
}

// parseHooks returns the usable hooks, even with an error.
func parseHooks(texts []string) (hooks []lifecycle.Hook, faults error) {
	for _, text := range texts {
		hook, err := parseHook(text)
		if err == nil && slices.ContainsFunc(hooks, func(other lifecycle.Hook) bool { return other.Name == hook.Name }) {
			err = fmt.Errorf("two hooks are named %s: give each its own name", hook.Name)
		}
		if err != nil {
			faults = cmp.Or(faults, fmt.Errorf("--hook: %w", err))
			continue
		}
		hooks = append(hooks, hook)
	}
	return hooks, faults
}

// settingsFaults are those of the file, with those that take more than one value to see.
func settingsFaults(settings *cli.Settings) (faults []string) {
	for _, fault := range settings.Faults {
		faults = append(faults, fault.Message)
	}
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return len(settings.Values[key]) > 0 })
	}
	_, err := parseHooks(settings.Values["hook"])
	if has("channel-id") != has("token", "token-file") && !has("webhook", "webhook-file") {
		err = errors.Join(err, errSlack)
	}
	if err != nil {
		faults = append(faults, fmt.Sprintf("cannot use the flags in %s: %v", settings.Path, err))
	}
	return faults
}

func checkSettingsCommand() *urfave.Command {
	return &urfave.Command{
		Name: "check-settings", ArgsUsage: "[FILE]",
		Usage: "check the machine's file of flags, or another",
		Description: `It names each unknown or repeated key and each bad value, and then exits 2. The NixOS modules run
it when the system is built.

Example:
  slipway check-settings /etc/slipway/flags.json`,
		Action: func(c *urfave.Context) error {
			if c.NArg() > 1 {
				return cli.Usagef("unexpected argument %q: give one file", c.Args().Get(1))
			}
			settings := readSettings(c.Args().First())
			if faults := settingsFaults(settings); len(faults) > 0 {
				return cli.Usagef("%s", strings.Join(faults, "\n"))
			}
			return cli.Print(c, nil, fmt.Sprintf("No fault found in %s, which sets %d flags", settings.Path, len(settings.Values)))
		},
	}
}
