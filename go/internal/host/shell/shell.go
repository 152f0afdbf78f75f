// Package shell runs an operator's command within a time limit.
package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
	"unicode"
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

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(data []byte) (int, error) {
	*h = append(*h, data[:min(len(data), keptOutput-len(*h))]...)
	return len(data), nil
}

// Run runs a command. When its time or the context ends, it is killed with its children.
func Run(ctx context.Context, command Command) error {
	ctx, cancel := context.WithTimeoutCause(ctx, command.Timeout, fmt.Errorf("it did not end within %s", command.Timeout.Round(time.Second)))
	defer cancel()
	var output head
	process := exec.CommandContext(ctx, "/bin/sh", "-c", command.Line)
	process.Env = append(os.Environ(), command.Env...)
	process.Stdout, process.Stderr = &output, &output
	process.WaitDelay = time.Second
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: !command.Foreground, Pdeathsig: syscall.SIGKILL}
	if !command.Foreground {
		process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGKILL) }
	}

	err := process.Run()
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay): // It left a child in the background.
		return nil
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	}
	if text := Printable(string(output)); text != "" {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}

// Printable makes one line of a command's output, with nothing in it that a terminal would obey.
func Printable(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
