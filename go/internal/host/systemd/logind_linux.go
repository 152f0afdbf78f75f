package systemd

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	logindName    = "org.freedesktop.login1"
	logindPath    = "/org/freedesktop/login1"
	logindManager = logindName + ".Manager"

	// InhibitorName is who holds our inhibitor, as `systemd-inhibit --list` shows it.
	InhibitorName = "slipway"
)

// Logind is a connection to logind. go-systemd's has no properties or deadlines, and hides a lost bus.
type Logind struct {
	bus *dbus.Conn
	// Signals has a message whenever ShuttingDown may have changed, and is closed when the bus is lost.
	Signals chan *dbus.Signal
}

// ConnectLogind connects, and subscribes to the announcements of a shutdown.
func ConnectLogind(ctx context.Context) (*Logind, error) {
	bus, err := dbus.ConnectSystemBus(dbus.WithSignalHandler(dbus.NewSequentialSignalHandler()))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	l := &Logind{bus: bus, Signals: make(chan *dbus.Signal, 8)}
	bus.Signal(l.Signals)
	err = bus.AddMatchSignalContext(ctx, dbus.WithMatchSender(logindName),
		dbus.WithMatchInterface(logindManager), dbus.WithMatchMember("PrepareForShutdown"))
	if err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

// Close ends the connection. An inhibitor outlives it.
func (l *Logind) Close() { _ = l.bus.Close() }

func (l *Logind) call(ctx context.Context, method string, args ...any) *dbus.Call {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return l.bus.Object(logindName, logindPath).CallWithContext(ctx, method, 0, args...)
}

func (l *Logind) property(ctx context.Context, name string, into any) error {
	return l.call(ctx, "org.freedesktop.DBus.Properties.Get", logindManager, name).Store(into)
}

// ShuttingDown reports whether logind has begun a shutdown. Ask this upon a signal, and believe only
// this: any local user can address a look-alike signal to us.
func (l *Logind) ShuttingDown(ctx context.Context) (preparing bool, err error) {
	err = l.property(ctx, "PreparingForShutdown", &preparing)
	return preparing, err
}

// Rebooting reports whether the shutdown that logind has begun ends in a new boot. It tells since version 257.
func (l *Logind) Rebooting(ctx context.Context) (bool, error) {
	var metadata map[string]dbus.Variant
	err := l.property(ctx, "PreparingForShutdownWithMetadata", &metadata)
	action, _ := metadata["type"].Value().(string)
	return slices.Contains(rebootTargets, action+".target"), err
}

// MaxDelay returns for how long an inhibitor can really delay a shutdown.
func (l *Logind) MaxDelay(ctx context.Context) (time.Duration, error) {
	var microseconds uint64
	err := l.property(ctx, "InhibitDelayMaxUSec", &microseconds)
	return time.Duration(min(microseconds, 1<<52)) * time.Microsecond, err
}

// Delayers returns who holds an inhibitor that delays a shutdown.
func (l *Logind) Delayers(ctx context.Context) (names []string, err error) {
	var inhibitors []struct {
		What, Who, Why, Mode string
		UID, PID             uint32
	}
	err = l.call(ctx, logindManager+".ListInhibitors").Store(&inhibitors)
	for _, inhibitor := range inhibitors {
		if inhibitor.Mode == "delay" && strings.Contains(inhibitor.What, "shutdown") {
			names = append(names, inhibitor.Who)
		}
	}
	return names, err
}

// Reboot asks logind for a reboot, which then waits for the inhibitors.
func Reboot(ctx context.Context) error {
	logind, err := ConnectLogind(ctx)
	if err != nil {
		return err
	}
	defer logind.Close()
	return logind.call(ctx, logindManager+".Reboot", false).Err
}

// GoingDown reports whether logind or systemd has begun a shutdown. In doubt neither has.
func GoingDown(ctx context.Context) bool {
	if !Running() {
		return false
	}
	if logind, err := ConnectLogind(ctx); err == nil {
		defer logind.Close()
		if preparing, _ := logind.ShuttingDown(ctx); preparing {
			return true
		}
	}
	stopping, _ := Stopping(ctx)
	return stopping
}

// Inhibitor delays shutdowns. systemd keeps a copy of it, since logind grants no new one to a daemon
// that restarts in mid-shutdown.
type Inhibitor struct{ file *os.File }

// InheritInhibitor returns the inhibitor that the daemon's last process left, or one that is not held.
func InheritInhibitor() *Inhibitor { return &Inhibitor{stored(InhibitorName)} }

// Held reports whether a shutdown would wait.
func (i *Inhibitor) Held() bool { return i.file != nil }

// Take gets a new inhibitor, and only then lets go of any old one.
func (i *Inhibitor) Take(ctx context.Context, logind *Logind) error {
	var descriptor dbus.UnixFD
	err := logind.call(ctx, logindManager+".Inhibit", "shutdown", InhibitorName, "Draining the Kubernetes node", "delay").Store(&descriptor)
	if err != nil {
		return fmt.Errorf("logind grants no inhibitor: %w", err)
	}
	if !i.Held() { // A daemon that has replaced its process has left one.
		unstore(InhibitorName)
	}
	i.Release()
	i.file = os.NewFile(uintptr(descriptor), InhibitorName)
	store(InhibitorName, i.file)
	return nil
}

// Release lets a shutdown go ahead.
func (i *Inhibitor) Release() {
	if i.file != nil {
		unstore(InhibitorName)
		_ = i.file.Close()
		i.file = nil
	}
}
