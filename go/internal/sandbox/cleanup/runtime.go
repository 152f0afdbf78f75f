package cleanup

import (
	"context"
	"errors"
	"fmt"
	"time"

	"slipway/internal/host/systemd"
)

// ErrRuntimeAway means that systemd is restarting the runtime or has stopped it, as a deploy does. Nothing
// needs repair: the next clean-up does this one's work.
var ErrRuntimeAway = errors.New("the container runtime is stopped or restarting")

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
