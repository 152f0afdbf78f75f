package cleanup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/host/systemd"
	"slipway/internal/sandbox/cri"
)

// ErrRuntimeAway means that systemd is restarting the runtime or has stopped it, as a deploy does. Nothing
// needs repair: the next clean-up does this one's work.
var ErrRuntimeAway = errors.New("the container runtime is stopped or restarting")

// inspect asks the runtime for its sandboxes. One that hangs is asked again, on a new connection, for as long as
// there is time.
func (o Options) inspect(ctx context.Context) (runtime *cri.Runtime, sandboxes []cri.Sandbox, err error) {
	var log logonce.Logger
	err = retry.Do(ctx, retry.Backoff(100*time.Millisecond, time.Second), func(ctx context.Context) (err error) {
		if runtime, err = cri.Open(o.Socket); err != nil {
			return retry.Permanent(err)
		}
		if sandboxes, err = runtime.List(ctx); err == nil {
			err = runtime.Inspect(ctx, sandboxes)
		}
		if err == nil {
			return nil
		}
		if runtime.Close(); !errors.Is(err, cri.ErrHung) {
			return retry.Permanent(err)
		}
		if ctx.Err() == nil {
			log.Warn("Waiting for the container runtime, which does not answer")
		}
		return err
	})
	return runtime, sandboxes, err
}

// explainSilence asks systemd why the runtime did not answer. The socket is suspect only if the runtime's
// unit was up all along.
//
// Waiting for the runtime is no way to find out: in a joint restart, its start waits for our unit's stop.
func (o Options) explainSilence(ctx context.Context, cause error, asked time.Time) error {
	if o.RuntimeUnit == "" || !systemd.Running() {
		return cause
	}
	unit, err := systemd.ReadUnit(ctx, o.RuntimeUnit)
	switch state := unit.Text("ActiveState"); {
	case err != nil || !unit.Exists():
		return cause
	case state == "active" && unit.Moment("ActiveEnterTimestamp").Before(asked):
		return cause
	case state == "failed" || unit.Text("SubState") == "auto-restart":
		return fmt.Errorf("the container runtime has ended unexpectedly: see 'journalctl -u %s'", o.RuntimeUnit)
	case o.Shutdown:
		return fmt.Errorf("%s is not running, so containers get no grace in this shutdown: run 'slipway doctor' after the next boot", o.RuntimeUnit)
	}
	return fmt.Errorf("%w (%s)", ErrRuntimeAway, o.RuntimeUnit)
}
