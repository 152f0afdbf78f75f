package hardware

import (
	"context"
	"errors"
	"fmt"

	"slipway/internal/host/systemd"
)

// services is the service manager.
type services interface {
	status(ctx context.Context, unit string) (unitStatus, error)
	restart(ctx context.Context, unit string) error
	reboot(ctx context.Context) error
}

type unitStatus struct {
	running bool
	hasRun  bool // In this boot.
}

type liveServices struct{}

func (liveServices) status(ctx context.Context, name string) (unitStatus, error) {
	if name == "" || !systemd.Running() {
		return unitStatus{}, nil
	}
	unit, err := systemd.ReadUnit(ctx, name)
	// k3s stays in "start" for long after its kubelet has read the machine.
	running := unit.Text("SubState") == "start" || unit.Text("SubState") == "start-post" || unit.Text("ActiveState") == "active"
	return unitStatus{running: running, hasRun: running || unit.Time("ActiveEnterTimestampMonotonic") > 0}, err
}

// restart does not wait: kubelet starts only once our own unit has.
func (liveServices) restart(ctx context.Context, unit string) error {
	return systemd.Restart(ctx, unit)
}

func (liveServices) reboot(ctx context.Context) error {
	if !systemd.Running() {
		return errors.New("systemd is not running")
	}
	// A poweroff that has begun must not turn into a reboot.
	if stopping, err := systemd.Stopping(ctx); stopping || err != nil {
		return err
	}
	return systemd.QueueReboot(ctx)
}

func startMount(ctx context.Context, point string) error {
	if err := systemd.Mount(ctx, point); err != nil {
		return fmt.Errorf("cannot mount %s: %w: see `systemctl status %s`", point, err, point)
	}
	return nil
}
