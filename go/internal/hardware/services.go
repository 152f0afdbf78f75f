package hardware

import (
	"context"
	"errors"
	"fmt"

	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/unit"

	"slipway/internal/systemd"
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

func (liveServices) status(ctx context.Context, unit string) (status unitStatus, err error) {
	if unit == "" || !systemd.Running() {
		return status, nil
	}
	err = systemd.WithManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		properties, err := manager.GetUnitPropertiesContext(ctx, unit)
		// k3s stays in "start" for long after its kubelet has read the machine.
		state := properties["SubState"]
		status.running = state == "start" || state == "start-post" || properties["ActiveState"] == "active"
		entered, _ := properties["ActiveEnterTimestampMonotonic"].(uint64)
		status.hasRun = status.running || entered > 0
		return err
	})
	return status, err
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
	return systemd.WithManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		_, err := manager.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil)
		return err
	})
}

func startMount(ctx context.Context, point string) error {
	err := systemd.WithManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		done := make(chan string, 1)
		if _, err := manager.StartUnitContext(ctx, unit.UnitNamePathEscape(point)+".mount", "fail", done); err != nil {
			return err
		}
		select {
		case <-done: // The mount table tells how it went.
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	if err != nil {
		return fmt.Errorf("cannot mount %s: %w: see `systemctl status %s`", point, err, point)
	}
	return nil
}
