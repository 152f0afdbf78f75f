// Package cli holds what Slipway's programs share on the command line: exit codes, logging and output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/urfave/cli/v2"
)

// Version is set by the linker.
var Version = "devel"

// Exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usagef reports bad usage or configuration, found before anything was touched. The program exits 2.
func Usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

// ErrReported makes the program exit 1 without a message, because the command's result has said why.
var ErrReported = errors.New("failed")

// beforeExit is set in leaks.go.
var beforeExit = func() {}

// Main runs the application and exits. The first SIGTERM or SIGINT cancels the command's context.
func Main(app *cli.App) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	code := Run(ctx, app, os.Args)
	stop()
	beforeExit()
	os.Exit(code)
}

// Run runs the application, prints its error as one line, and returns the exit code.
func Run(ctx context.Context, app *cli.App, args []string) int {
	app.Version = Version
	app.ExitErrHandler = func(*cli.Context, error) {}
	app.OnUsageError = badFlag
	app.Action = missingCommand
	app.HideHelpCommand = true
	app.Commands = append(app.Commands, completionCommand(), helpCommand())
	app.Flags = append(app.Flags, cli.HelpFlag) // urfave leaves it out beside a help command of our own.
	prepare(app.Commands)

	err := app.RunContext(ctx, args)
	if err == nil {
		return exitDone
	}
	switch {
	case errors.Is(err, ErrReported):
	case UnderSystemd() && !errors.As(err, new(usageError)):
		slog.Error(err.Error())
	default:
		_, _ = fmt.Fprintf(app.ErrWriter, "%s: %s\n", app.Name, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	// urfave's own errors have an exit code, but so has that of a program that we ran.
	if errors.As(err, new(usageError)) || (errors.As(err, new(cli.ExitCoder)) && !errors.As(err, new(*exec.ExitError))) {
		return exitUsage
	}
	return exitFailed
}

// prepare gives every command the same answers to a bad flag, a stray argument and a missing subcommand.
func prepare(commands []*cli.Command) {
	for _, command := range commands {
		command.OnUsageError = badFlag
		command.HideHelpCommand = true
		if len(command.Subcommands) > 0 {
			command.Action = missingCommand
			prepare(command.Subcommands)
			continue
		}
		action := command.Action
		command.Action = func(c *cli.Context) error {
			if c.Args().Present() && command.ArgsUsage == "" {
				return Usagef("unexpected argument %q: give a switch its value as --flag=false, and see '%s --help'",
					c.Args().First(), c.Command.HelpName)
			}
			if err := setUpLogging(c); err != nil {
				return err
			}
			return action(c)
		}
	}
}

func helpCommand() *cli.Command {
	return &cli.Command{
		Name: "help", Hidden: true, ArgsUsage: "[COMMAND]",
		Action: func(c *cli.Context) error {
			if c.Args().Present() {
				return cli.ShowCommandHelp(c.Lineage()[1], c.Args().First())
			}
			return cli.ShowAppHelp(c)
		},
	}
}

func badFlag(c *cli.Context, err error, _ bool) error {
	if name, ok := strings.CutPrefix(err.Error(), "flag provided but not defined: -"); ok {
		err = fmt.Errorf("unknown flag --%s", name)
		if len(c.Command.Subcommands) > 0 {
			err = fmt.Errorf("%w (flags come after the command)", err)
		} else if near := cli.SuggestFlag(c.Command.Flags, name, true); near != "" {
			err = fmt.Errorf("%w (did you mean %s?)", err, near)
		}
	}
	return Usagef("%w: see '%s --help'", err, c.Command.HelpName)
}

func missingCommand(c *cli.Context) error {
	var names []string
	for _, command := range c.Command.VisibleCommands() {
		names = append(names, command.Name)
	}
	problem := "no command given"
	if c.Args().Present() {
		problem = fmt.Sprintf("unknown command %q", c.Args().First())
	}
	return Usagef("%s: use one of %s, or see '%s --help'", problem, strings.Join(names, ", "), c.Command.HelpName)
}
