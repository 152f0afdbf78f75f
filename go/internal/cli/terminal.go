package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"
)

// EndWithTerminal makes a lost connection end the command's context, as Ctrl-C does, where it would have killed the
// process. That is SIGHUP with a terminal, and a closed pipe without. Call stop when the command is over.
func EndWithTerminal(c *cli.Context) (stop func(), err error) {
	ctx, cancel := context.WithCancelCause(c.Context)
	c.Context = ctx

	hangups, pipes := make(chan os.Signal, 1), make(chan os.Signal, 1)
	if !signal.Ignored(syscall.SIGHUP) { // As under nohup.
		signal.Notify(hangups, syscall.SIGHUP)
	}
	// SIGPIPE also comes for any socket, so only a write that fails says that the reader is gone.
	signal.Notify(pipes, syscall.SIGPIPE)
	c.App.ErrWriter = watchedPipe{c.App.ErrWriter, cancel}

	over := make(chan struct{})
	go func() {
		select {
		case <-hangups:
			cancel(errors.New("the terminal was closed"))
		case <-ctx.Done():
		}
		// From then on Ctrl-C also ends the undoing. Some programs send each signal twice.
		select {
		case <-time.After(time.Second):
			signal.Reset(os.Interrupt)
		case <-over:
		}
	}()
	return func() {
		close(over)
		cancel(nil)
	}, setUpLogging(c)
}

type watchedPipe struct {
	io.Writer
	closed context.CancelCauseFunc
}

func (w watchedPipe) Write(data []byte) (int, error) {
	count, err := w.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		w.closed(errors.New("the output was closed"))
	}
	return count, err
}
