package command

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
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
			_, _ = io.Copy(io.Discard, os.Stdin) // It ends with the roll's process.
			ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context), afterRollPatience)
			defer cancel()
			return retry.Do(ctx, retry.Backoff(time.Second, time.Minute), func(ctx context.Context) error {
				return kube.Confirm(ctx, client, func() error { return desk.RemoveTaints(ctx, client, c.Args().First()) })
			})
		}),
	}
}

// startAfterRoll starts that command in a session of its own, which no signal for the terminal's processes reaches.
// Call dismiss once the roll has no taint left.
func startAfterRoll(c *urfave.Context, roll string) (dismiss func()) {
	program, err := os.Executable()
	command := exec.Command(program, afterRollName, "--kubeconfig="+c.String("kubeconfig"), "--context="+c.String("context"), roll)
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err == nil {
		_, err = command.StdinPipe()
	}
	if err == nil {
		err = command.Start()
	}
	if err != nil {
		slog.Warn("If this command is killed, its taints will stay until the next roll: " + err.Error())
		return func() {}
	}
	return func() {
		_ = command.Process.Kill() // It may have ended.
		_ = command.Wait()
	}
}
