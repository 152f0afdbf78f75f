package command

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"slipway/internal/cli"
)

const (
	pluginCommandName = "run-credential-plugin"
	pluginTimeout     = 15 * time.Second
)

// pluginRunner has this program run the kubeconfig's credential plugin. client-go gives it no time limit, and one
// that hangs would block every later request. On a terminal the plugin may be waiting for a person, so it is left alone.
func pluginRunner() []string {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	return []string{"/proc/self/exe", pluginCommandName}
}

func pluginCommand() *urfave.Command {
	return &urfave.Command{
		Name: pluginCommandName, Hidden: true, SkipFlagParsing: true, HideHelp: true, ArgsUsage: "PROGRAM [ARGUMENT...]",
		Action: func(c *urfave.Context) error {
			if !c.Args().Present() {
				return cli.Usagef("no program given: this command is for Slipway's own use")
			}
			// When the process that wants the credential ends, so do we.
			if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGTERM), 0, 0, 0); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeoutCause(c.Context, pluginTimeout, fmt.Errorf("it did not answer within %s", pluginTimeout))
			defer cancel()
			plugin := exec.CommandContext(ctx, c.Args().First(), c.Args().Tail()...)
			plugin.Stdin, plugin.Stdout, plugin.Stderr = os.Stdin, os.Stdout, os.Stderr
			plugin.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			plugin.Cancel = func() error { return syscall.Kill(-plugin.Process.Pid, syscall.SIGKILL) }
			err := plugin.Run()
			switch {
			case err == nil:
				return nil
			case c.Err() != nil:
				return cli.ErrReported
			case ctx.Err() != nil:
				err = context.Cause(ctx)
			}
			return fmt.Errorf("the kubeconfig's credential plugin %s failed: %w", c.Args().First(), err)
		},
	}
}
