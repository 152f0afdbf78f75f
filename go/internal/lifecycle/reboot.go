package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"slipway/internal/host/shell"
)

// minRebootLimit is the least time that a reboot command gets.
const minRebootLimit = 10 * time.Second

func (r *run) rebootLimit() time.Duration { return max(r.request.Timeout, minRebootLimit) }

// lease returns the seconds after which a reboot whose drain has some time left is known not to come.
func (r *run) lease(drain time.Duration) int {
	return int((drain + r.rebootLimit() + r.rebootWait()).Seconds())
}

func (r *run) reboot(ctx context.Context) error {
	if r.plan.ShuttingDown {
		slog.Info("The machine is going down already")
		return nil
	}
	return r.askForReboot(ctx, r.rebootLimit())
}

// askForReboot gives a reboot command some time.
func (m *Machine) askForReboot(ctx context.Context, limit time.Duration) error {
	slog.Info("Rebooting")
	if m.RebootCommand == "" {
		if err := m.Host.Reboot(ctx); err != nil {
			return fmt.Errorf("logind will not reboot: %w: run this as root, and see 'systemd-inhibit --list'", err)
		}
		return nil
	}
	if err := m.Host.Shell(ctx, shell.Command{Line: m.RebootCommand, Timeout: limit, Foreground: true}); err != nil {
		return fmt.Errorf("--reboot-command failed: %w", err)
	}
	return nil
}
