package command

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/fleet/desk"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
)

const (
	afterRollName = "after-roll"
	// afterRollPatience is how long it outlasts an API server that is away.
	afterRollPatience = time.Hour
)

// afterRollCommand removes the taints of a roll that could not, since the API server lets no node remove its own.
func afterRollCommand() *urfave.Command {
	return &urfave.Command{
		Name: afterRollName, Hidden: true, ArgsUsage: "ROLL", Flags: flags(),
		Action: onCluster(func(c *urfave.Context, client *kube.Client) error {
			rollEnded := make(chan struct{})
			go func() {
				defer close(rollEnded)
				_, _ = io.Copy(io.Discard, os.Stdin) // It is a pipe from the roll, which writes nothing.
			}()
			select {
			case <-rollEnded:
			case <-c.Done():
				return nil
			}
			ctx, cancel := context.WithTimeout(c.Context, afterRollPatience)
			defer cancel()
			return retry.Do(ctx, retry.Backoff(time.Second, time.Minute), func(ctx context.Context) error {
				return kube.Confirm(ctx, client, func() error { return desk.RemoveTaints(ctx, client, c.Args().First()) })
			})
		}),
	}
}

// startAfterRoll starts that command in a session of its own, which no signal for the terminal's processes reaches.
// Call dismiss once the roll has no taint left.
func startAfterRoll(c *urfave.Context, client *kube.Client, roll string) (dismiss func()) {
	const without = "If this command is killed, its taints will stay until the next roll"
	program, err := os.Executable()
	ctx, stop := context.WithCancel(context.Background())
	command := exec.CommandContext(ctx, program, afterRollName, "--kubeconfig="+c.String("kubeconfig"), "--context="+client.Context, roll)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err == nil {
		_, err = command.StdinPipe()
	}
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		slog.Warn(without + ": " + err.Error())
		return stop
	}
	var waiting sync.WaitGroup
	waiting.Go(func() {
		if err := command.Wait(); err != nil && ctx.Err() == nil {
			slog.Warn(without + ", since its process in the background has ended: that needs a kubeconfig which can be read twice")
		}
	})
	return func() {
		stop()
		waiting.Wait()
	}
}
