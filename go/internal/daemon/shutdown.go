package daemon

import (
	"context"
	"log/slog"
	"time"

	"slipway/internal/host/boot"
	"slipway/internal/host/systemd"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cleanup"
)

// releaseUnlessRebooting keeps a machine that is powered off from stopping the fleet's rollout.
func (d *daemon) releaseUnlessRebooting() error {
	if d.cause != state.Shutdown || d.Machine.LockGroup == "" {
		return nil
	}
	if rebooting, err := systemd.Rebooting(d.work); rebooting || err != nil {
		return err
	}
	return d.Machine.ReleaseSlot(d.work)
}

// standInForClearPods stops the containers in a shutdown that finds kubelet stopped, and with it the
// unit that would.
func (d *daemon) standInForClearPods(stoppedAt time.Duration) error {
	if d.cause != state.Shutdown || d.KubeletUnit == "" {
		return nil
	}
	if down, err := systemd.IsDown(d.work, d.KubeletUnit); !down {
		return err
	}
	options := d.Cleanup
	options.Shutdown = true
	options.Timeout = max(stoppedAt+d.DrainTimeout-boot.Uptime(), 15*time.Second)
	done := make(chan error)
	go func() { done <- clean(d.work, options) }()
	for {
		select {
		case err := <-done:
			return err
		case <-time.After(systemd.AliveInterval()):
			systemd.Alive()
		}
	}
}

func clean(ctx context.Context, options cleanup.Options) error {
	result, err := cleanup.Run(ctx, options)
	if err == nil {
		slog.Info(result.Summary())
	}
	return err
}
