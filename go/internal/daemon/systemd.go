package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"slipway/internal/host/logonce"
	"slipway/internal/host/systemd"
)

// Init is the service manager, and logind.
type Init interface {
	// ShutdownChanged fires when ShuttingDown should be asked again.
	ShutdownChanged() <-chan struct{}
	// ShuttingDown reports whether logind has begun a shutdown, if it will say. If not, the next one will wait for us.
	ShuttingDown(ctx context.Context) (begun, known bool)
	// LetShutdownGo ends that wait.
	LetShutdownGo()
	// Stopping reports whether the units are being stopped, and Rebooting whether a boot will follow.
	Stopping(ctx context.Context) (bool, error)
	Rebooting(ctx context.Context) (bool, error)

	IsDown(ctx context.Context, unit string) (bool, error)
	ActiveSince(ctx context.Context, unit string) (since time.Time, active bool)

	Ready()
	Alive()
	AliveInterval() time.Duration
}

// Systemd is the Init of a real machine, which may also have no systemd.
type Systemd struct {
	drainTimeout time.Duration
	inhibitor    *systemd.Inhibitor
	inhibiting   atomic.Bool
	logind       *systemd.Logind
	// lost is closed once the connection to logind has ended.
	lost    chan struct{}
	changed chan struct{}
	// again fires changed, when something is amiss that another try may mend.
	again *time.Timer
	log   logonce.Logger
}

// NewSystemd takes over the inhibitor of the daemon's last process, if it left one. Close it.
func NewSystemd(drainTimeout time.Duration) *Systemd {
	s := &Systemd{drainTimeout: drainTimeout, inhibitor: systemd.InheritInhibitor(), changed: make(chan struct{}, 1)}
	s.again = time.AfterFunc(reconnectPause, func() { signal(s.changed) })
	s.again.Stop()
	s.inhibiting.Store(s.inhibitor.Held())
	return s
}

// Inhibiting reports whether a shutdown would wait for us. Any goroutine may ask.
func (s *Systemd) Inhibiting() bool { return s.inhibiting.Load() }

// ShutdownChanged implements Init.
func (s *Systemd) ShutdownChanged() <-chan struct{} { return s.changed }

func (s *Systemd) connect(ctx context.Context) (err error) {
	select {
	case <-s.lost:
		s.Close()
	default:
	}
	if s.logind != nil {
		return nil
	}
	if s.logind, err = systemd.ConnectLogind(ctx); err != nil {
		return err
	}
	signals, lost := s.logind.Signals, make(chan struct{})
	s.lost = lost
	go func() {
		for range signals {
			signal(s.changed)
		}
		close(lost)
		s.again.Reset(reconnectPause)
	}()
	return nil
}

const reconnectPause = time.Second

// ShuttingDown implements Init.
func (s *Systemd) ShuttingDown(ctx context.Context) (begun, known bool) {
	err := s.connect(ctx)
	if err == nil {
		begun, err = s.logind.ShuttingDown(ctx)
	}
	if known = err == nil; known && !begun {
		err = s.inhibitor.Take(ctx, s.logind)
		s.inhibiting.Store(s.inhibitor.Held())
	}
	switch {
	case err != nil && !systemd.Running():
		slog.Debug("There is no logind to delay a shutdown: " + err.Error())
		return false, true
	case err != nil:
		s.Close()
		s.again.Reset(reconnectPause)
		s.log.Warn("A shutdown would not wait for the drain until this unit stops: " + err.Error())
	case !begun:
		if limit, err := s.logind.MaxDelay(ctx); err == nil && limit < s.drainTimeout {
			s.log.Warn(fmt.Sprintf("logind delays a shutdown by only %s, but a drain may take %s: raise InhibitDelayMaxSec, "+
				"look for a drop-in in logind.conf.d that lowers it, and reload logind", limit, s.drainTimeout))
		}
	}
	return begun, known
}

// LetShutdownGo implements Init.
func (s *Systemd) LetShutdownGo() {
	s.inhibitor.Release()
	s.inhibiting.Store(false)
}

// Close ends the connection to logind. The inhibitor outlives it.
func (s *Systemd) Close() {
	if s.logind != nil {
		s.logind.Close()
		s.logind, s.lost = nil, nil
	}
}

// ActiveSince implements Init.
func (*Systemd) ActiveSince(ctx context.Context, name string) (time.Time, bool) {
	if !systemd.Running() {
		return time.Time{}, false
	}
	unit, err := systemd.ReadUnit(ctx, name)
	return unit.Moment("InactiveExitTimestamp"), err == nil && unit.Active()
}

// Stopping implements Init.
func (*Systemd) Stopping(ctx context.Context) (bool, error) { return systemd.Stopping(ctx) }

// Rebooting implements Init.
func (s *Systemd) Rebooting(ctx context.Context) (bool, error) {
	if stopping, _ := systemd.Stopping(ctx); !stopping && s.logind != nil {
		return s.logind.Rebooting(ctx)
	}
	return systemd.Rebooting(ctx)
}

// IsDown implements Init.
func (*Systemd) IsDown(ctx context.Context, unit string) (bool, error) {
	return systemd.IsDown(ctx, unit)
}

// Ready implements Init.
func (*Systemd) Ready() { systemd.Ready() }

// Alive implements Init.
func (*Systemd) Alive() { systemd.Alive() }

// AliveInterval implements Init.
func (*Systemd) AliveInterval() time.Duration { return systemd.AliveInterval() }
