// Package systemd speaks to the service manager and to logind, where there are any.
package systemd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	"github.com/coreos/go-systemd/v22/unit"
	"github.com/coreos/go-systemd/v22/util"
	"k8s.io/apimachinery/pkg/util/wait"
)

const callTimeout = 10 * time.Second

// Running reports whether systemd is this machine's init.
func Running() bool { return util.IsRunningSystemd() }

// withManager calls systemd on its private socket, which also works once the bus has stopped.
func withManager(ctx context.Context, call func(context.Context, *dbus.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	manager, err := dbus.NewSystemdConnectionContext(ctx)
	if err != nil {
		manager, err = dbus.NewSystemConnectionContext(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot reach systemd: %w", err)
	}
	defer manager.Close()
	return call(ctx, manager)
}

// Stopping reports whether systemd is taking the machine down. Without systemd it is not.
func Stopping(ctx context.Context) (stopping bool, err error) {
	if !Running() {
		return false, nil
	}
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		property, err := manager.SystemStateContext(ctx)
		stopping = err == nil && property.Value.Value() == "stopping"
		return err
	})
	return stopping, err
}

// IsDown reports whether a unit is stopped or has failed.
func IsDown(ctx context.Context, name string) (down bool, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		property, err := manager.GetUnitPropertyContext(ctx, name, "ActiveState")
		down = err == nil && (property.Value.Value() == "inactive" || property.Value.Value() == "failed")
		return err
	})
	return down, err
}

// IsAboutToStop reports whether a stop or a restart of a unit is queued.
func IsAboutToStop(ctx context.Context, name string) (queued bool, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		jobs, err := manager.ListJobsContext(ctx)
		queued = slices.ContainsFunc(jobs, func(job dbus.JobStatus) bool {
			return job.Unit == name && (job.JobType == "stop" || job.JobType == "restart")
		})
		return err
	})
	return queued, err
}

// Restart queues a restart of a unit. It never displaces the jobs of a shutdown.
func Restart(ctx context.Context, name string) error {
	return withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		_, err := manager.RestartUnitContext(ctx, name, "fail", nil)
		return err
	})
}

// Stop stops a unit, and waits for that.
func Stop(ctx context.Context, name string) error {
	err := withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		_, err := manager.StopUnitContext(ctx, name, "replace", nil)
		return err
	})
	if err != nil {
		return err
	}
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, func(ctx context.Context) (bool, error) { return IsDown(ctx, name) })
}

// WaitForStop returns once no stop or restart of a unit is queued or under way. systemd bounds each by the unit's own limit.
func WaitForStop(ctx context.Context, name string) error {
	return wait.PollUntilContextCancel(ctx, 200*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		queued, err := IsAboutToStop(ctx, name)
		return !queued, err
	})
}

// Mount starts the unit of a mount point, and waits for its job. The mount table tells how that went.
func Mount(ctx context.Context, point string) error {
	return withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		done := make(chan string, 1)
		if _, err := manager.StartUnitContext(ctx, unit.UnitNamePathEscape(point)+".mount", "fail", done); err != nil {
			return err
		}
		select {
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// QueueReboot begins a reboot without logind, which need not be running yet.
func QueueReboot(ctx context.Context) error {
	return withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		_, err := manager.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil)
		return err
	})
}

var rebootTargets = []string{"reboot.target", "kexec.target", "soft-reboot.target"}

// Rebooting reports whether the shutdown under way ends in a new boot.
func Rebooting(ctx context.Context) (rebooting bool, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		jobs, err := manager.ListJobsContext(ctx)
		rebooting = slices.ContainsFunc(jobs, func(job dbus.JobStatus) bool { return slices.Contains(rebootTargets, job.Unit) })
		return err
	})
	return rebooting, err
}
