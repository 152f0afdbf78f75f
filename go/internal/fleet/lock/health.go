package lock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"slipway/internal/host/pause"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
)

const (
	healthInterval = 2 * time.Second
	commandTimeout = time.Minute
)

// Return gives back a slot from an earlier boot, once the Node is Ready in this one and the operator's
// shell commands pass.
func Return(ctx context.Context, connect func() (*kube.Client, error), bootID string, commands []string) error {
	for said, start := "", time.Now(); ; {
		client, err := connect()
		if err == nil {
			err = returnIfHealthy(ctx, client, bootID, commands)
		}
		if err == nil {
			return nil
		}
		// An API server that has just started refuses for a moment, and one without the manifest for long.
		delay := healthInterval
		if errors.Is(err, ErrUnusable) {
			delay = min(max(delay, time.Since(start)/2), time.Minute)
		}
		if err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			slog.Info("Any slot in the fleet lock is kept for now: " + said)
		}
		if !pause.For(ctx, delay) {
			return fmt.Errorf("any slot is kept, which stops the rollout: %s: mend that, or run 'slipway lock release'", said)
		}
	}
}

func returnIfHealthy(ctx context.Context, client *kube.Client, bootID string, commands []string) error {
	stale := func(r Record) bool { return r.Holder(client.Name) != nil && r.Holder(client.Name).BootID != bootID }
	record, err := Read(ctx, client)
	if err != nil || !stale(record) {
		return err
	}
	if err := health(ctx, client, bootID, commands); err != nil {
		return err
	}
	_, err = Update(ctx, client, func(r *Record) {
		if stale(*r) {
			r.drop(client.Name)
		}
	})
	if err == nil {
		slog.Info("Gave back the slot in the fleet lock, since the node is Ready and healthy")
	}
	return err
}

func health(ctx context.Context, client *kube.Client, bootID string, commands []string) error {
	node, err := client.Node(ctx)
	if err != nil {
		return err
	}
	if !kube.ReadyIn(node, bootID) {
		return fmt.Errorf("the Node %s is not Ready", node.Name)
	}
	// The next node's pods need somewhere to go.
	if mark, ours := cordon.Ours(node); ours && !mark.Held() {
		return fmt.Errorf("the Node %s still has the reboot's cordon", node.Name)
	}
	for _, line := range commands {
		if err := run(ctx, line); err != nil {
			return fmt.Errorf("the health command %q fails: %w", line, err)
		}
	}
	return nil
}

func run(ctx context.Context, line string) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, "/bin/sh", "-c", line)
	command.SysProcAttr, command.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Second
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	output, err := command.CombinedOutput()
	if text := strings.TrimSpace(string(output)); err != nil && text != "" {
		return fmt.Errorf("%w: %.200s", err, text)
	}
	return err
}
