package daemon

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/godbus/dbus/v5"

	"slipway/internal/host/systemd"
)

// logindWatch holds the inhibitor, and tells when logind begins or abandons a shutdown.
type logindWatch struct {
	warner
	drainTimeout time.Duration
	inhibitor    *systemd.Inhibitor
	logind       *systemd.Logind
	// retry fires when something is amiss that another try may mend.
	retry <-chan time.Time
}

// signals is nil while there is no connection.
func (w *logindWatch) signals() <-chan *dbus.Signal {
	if w.logind == nil {
		return nil
	}
	return w.logind.Signals
}

// check reports whether a shutdown is under way, if logind will say, and otherwise sees to the inhibitor.
func (w *logindWatch) check(ctx context.Context) (shuttingDown, known bool) {
	w.retry = nil
	var err error
	if w.logind == nil {
		w.logind, err = systemd.ConnectLogind(ctx)
	}
	if err == nil {
		shuttingDown, err = w.logind.ShuttingDown(ctx)
	}
	if known = err == nil; known && !shuttingDown {
		err = w.inhibitor.Take(ctx, w.logind)
	}
	switch {
	case err != nil && !systemd.Running():
		w.close()
		slog.Debug("There is no logind to delay a shutdown: " + err.Error())
	case err != nil:
		w.close()
		w.retry = time.After(2 * time.Second)
		w.warn("A shutdown would not wait for the drain until this unit stops: " + err.Error())
	case !shuttingDown:
		if limit, err := w.logind.MaxDelay(ctx); err == nil && limit < w.drainTimeout {
			w.warn(fmt.Sprintf("logind delays a shutdown by only %s, but a drain may take %s: raise InhibitDelayMaxSec, "+
				"look for a drop-in in logind.conf.d that lowers it, and reload logind", limit, w.drainTimeout))
		}
	}
	return shuttingDown, known
}

func (w *logindWatch) close() {
	if w.logind != nil {
		w.logind.Close()
		w.logind = nil
	}
}
