package systemd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
)

// killTimeout keeps a systemctl that hangs from holding up the forced power-off for ever.
const killTimeout = 30 * time.Second

// PowerOff begins a power-off without logind, so that nothing can inhibit it. After some time, systemd goes on
// without the units that have not stopped.
func PowerOff(ctx context.Context, forceAfter time.Duration) error {
	if !Running() {
		return errors.New("there is no systemd here: give a --power-off-command")
	}
	return withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		backstop := fmt.Sprintf("slipway-power-off-%d", time.Now().UnixNano())
		if err := startBackstop(ctx, manager, backstop, forceAfter); err != nil {
			slog.Warn("A unit that is slow to stop can make the power-off late: " + err.Error())
		}
		_, err := manager.StartUnitContext(ctx, "poweroff.target", "replace-irreversibly", nil)
		if err != nil {
			_, _ = manager.StopUnitContext(ctx, backstop+".timer", "replace", nil) // It may not exist.
		}
		return err
	})
}

// stoppedByShutdown returns the running services and scopes that a shutdown stops. The journal and the root file
// system's daemons are not among them.
func stoppedByShutdown(ctx context.Context, manager *dbus.Conn) (names []string, err error) {
	property, err := manager.GetUnitPropertyContext(ctx, "shutdown.target", "ConflictedBy")
	if err != nil {
		return nil, err
	}
	conflicting, _ := property.Value.Value().([]string)
	units, err := manager.ListUnitsByPatternsContext(ctx, nil, []string{"*.service", "*.scope"})
	for _, unit := range units {
		if unit.ActiveState != "inactive" && slices.Contains(conflicting, unit.Name) {
			names = append(names, unit.Name)
		}
	}
	return names, err
}

// startBackstop starts a timer that no shutdown stops. Its service kills the units that remain before it forces the
// power-off, since even a forced one waits 90 s for a process that ignores SIGTERM.
func startBackstop(ctx context.Context, manager *dbus.Conn, name string, after time.Duration) error {
	units, listErr := stoppedByShutdown(ctx, manager)
	property := func(name string, value any) dbus.Property {
		return dbus.Property{Name: name, Value: godbus.MakeVariant(value)}
	}
	type monotonic struct {
		Base         string
		Microseconds uint64
	}
	_, err := manager.StartTransientUnitAux(ctx, name+".timer", "fail", []dbus.Property{
		dbus.PropDescription("Limit of the power-off"),
		property("DefaultDependencies", false),
		property("AccuracyUSec", uint64(time.Millisecond.Microseconds())),
		property("TimersMonotonic", []monotonic{{"OnActiveSec", uint64(after.Microseconds())}}),
	}, []dbus.PropertyCollection{{Name: name + ".service", Properties: []dbus.Property{
		dbus.PropDescription("Forced end of the power-off"),
		property("DefaultDependencies", false),
		dbus.PropType("oneshot"),
		dbus.PropExecStart(append([]string{"systemctl", "kill", "--signal=SIGKILL", "--"}, units...), true),
		property("TimeoutStartUSec", uint64(killTimeout.Microseconds())),
		property("SuccessAction", "poweroff-force"),
		property("FailureAction", "poweroff-force"),
	}}}, nil)
	return errors.Join(err, listErr)
}
