// Package shell runs an operator's command within a time limit.
package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"slipway/internal/host/printable"
)

// keptOutput is how many bytes of a command's output an error repeats.
const keptOutput = 200

// Command is a line for /bin/sh.
type Command struct {
	Line    string
	Timeout time.Duration
	// Env is added to our own environment.
	Env []string
	// Foreground lets the command use our terminal. Only the shell itself is then killed at the limit.
	Foreground bool
}

// tail keeps the end of what is written to it, where a command says why it failed.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-keptOutput, 0):]
	return len(data), nil
}

// startGroup starts a process group that is killed if we die before the release. Its leader waits for the end of
// a pipe that only we hold. Without it, a hook's child could go on after the hook's undo.
func startGroup() (id int, release func(), err error) {
	leader := exec.Command("/bin/sh", "-c", "read -r _; kill -KILL 0")
	leader.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err = leader.StdinPipe(); err == nil {
		err = leader.Start()
	}
	if err != nil {
		return 0, nil, err
	}
	return leader.Process.Pid, func() {
		_ = leader.Process.Kill() // It may have been killed with its group.
		_ = leader.Wait()
	}, nil
}

// Run runs a command. When its time or the context ends, it is killed with its children.
func Run(ctx context.Context, command Command) error {
	ctx, cancel := context.WithTimeoutCause(ctx, command.Timeout, fmt.Errorf("it did not end within %s", command.Timeout.Round(time.Second)))
	defer cancel()
	var output tail
	process := exec.CommandContext(ctx, "/bin/sh", "-c", command.Line)
	process.Env = append(os.Environ(), command.Env...)
	process.Stdout, process.Stderr = &output, &output
	process.WaitDelay = time.Second
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: !command.Foreground, Pdeathsig: syscall.SIGKILL}
	if !command.Foreground {
		group, release, err := startGroup()
		if err != nil {
			return err
		}
		defer release()
		process.SysProcAttr.Pgid = group
		process.Cancel = func() error { return syscall.Kill(-group, syscall.SIGKILL) }
	}

	err := process.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // It left a child in the background.
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	if text := printable.Line(string(output)); text != "" {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}
