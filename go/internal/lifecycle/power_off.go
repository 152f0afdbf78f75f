package lifecycle

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"slipway/internal/host/shell"
	"slipway/internal/lifecycle/state"
)

// LeastPowerOffTime leaves pods some time to stop.
const LeastPowerOffTime = 20 * time.Second

// PowerOffWithin returns the request for a power-off in place that is over within a time from an uptime.
func PowerOffWithin(now, within time.Duration) state.Request {
	const forcedPart = 5 * time.Second
	return state.Request{
		Kind: PowerOff, Why: "an operator asked for a power-off in place",
		Deadline: now + within - forcedPart, StopBy: now + within*3/4,
	}
}

// powerOff lets the request stand first, since the shutdown ends this process too.
func (r *run) powerOff(ctx context.Context) (err error) {
	r.note(r.Store.HandOver(r.id, r.left()))
	slog.Info("Powering off")
	if r.PowerOffCommand == "" {
		err = r.Host.PowerOff(context.WithoutCancel(ctx), r.left())
	} else {
		err = r.Host.Shell(context.WithoutCancel(ctx), shell.Command{Line: r.PowerOffCommand, Timeout: r.left()})
	}
	if err == nil || (r.PowerOffCommand != "" && r.Host.GoingDown(context.WithoutCancel(ctx))) { // That may have killed it.
		return nil
	}
	return fmt.Errorf("the machine does not power off: %w", err)
}

// giveWay takes the place of a request's steps while the machine is powered off as it is.
func (r *run) giveWay(ctx context.Context) error {
	switch {
	case r.request.Trigger == state.Shutdown:
		return nil
	case r.request.Lasting: // It goes on if the power-off never comes.
		<-ctx.Done()
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w, since the machine is being powered off", ErrCalledOff)
}
