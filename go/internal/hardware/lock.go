package hardware

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"slipway/internal/host/pause"
)

const pollInterval = 200 * time.Millisecond

var errBusy = errors.New("another `slipway prepare` is still at work: try again when it has ended")

// lock keeps two runs from changing the machine at once. The kernel drops it when its holder dies.
func lock(ctx context.Context, dir string) (unlock func(), err error) {
	var file *os.File
	if err = os.MkdirAll(dir, 0o755); err == nil {
		file, err = os.OpenFile(filepath.Join(dir, "hardware.lock"), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return func() {}, fmt.Errorf("cannot use the state directory (%w): run as root, or make --state-dir writable", err)
	}
	for first := true; unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil; first = false {
		if first {
			slog.Info("waiting for another `slipway prepare` to end")
		}
		if !pause.For(ctx, pollInterval) {
			_ = file.Close()
			return func() {}, errBusy
		}
	}
	return func() { _ = file.Close() }, nil
}
