package hardware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const pollInterval = 200 * time.Millisecond

var errBusy = errors.New("another `slipway prepare` is still at work: try again when it has ended")

// lock keeps two runs from changing the machine at once. The kernel drops it when its holder dies.
func lock(ctx context.Context, dir string) (unlock func(), err error) {
	file, locked := flock.New(filepath.Join(dir, "hardware.lock")), false
	if err = os.MkdirAll(dir, 0o755); err == nil {
		locked, err = file.TryLock()
	}
	if err != nil {
		return func() {}, fmt.Errorf("cannot use the state directory (%w): run as root, or make --state-dir writable", err)
	}
	if !locked {
		slog.Info("waiting for another `slipway prepare` to end")
		if _, err := file.TryLockContext(ctx, pollInterval); err != nil {
			return func() {}, errBusy
		}
	}
	return func() { _ = file.Unlock() }, nil
}
