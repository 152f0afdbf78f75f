// Package boot tells which boot this is and how long it has lasted.
package boot

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"slipway/internal/host/systemd"
)

// Boot is one run of the machine's userspace. A soft-reboot begins another under the same kernel.
type Boot struct {
	// Kernel is the kernel's boot ID, which kubelet reports on the Node too.
	Kernel string
	// SoftReboots counts those since the kernel started, and SoftRebooted is when the last one was.
	SoftReboots  int
	SoftRebooted time.Time
}

// ID identifies the boot. Until a soft-reboot it is the kernel's.
func (b Boot) ID() string {
	if b.SoftReboots == 0 {
		return b.Kernel
	}
	return fmt.Sprintf("%s+%d", b.Kernel, b.SoftReboots)
}

// KernelID returns the kernel's boot ID.
func KernelID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("cannot tell which boot this is: %w: mount /proc", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// Current returns this boot.
func Current(ctx context.Context) (current Boot, err error) {
	if current.Kernel, err = KernelID(); err != nil {
		return current, err
	}
	if current.SoftReboots, current.SoftRebooted, err = systemd.SoftReboots(ctx); err != nil {
		slog.Warn("Assuming that there has been no soft-reboot: " + err.Error())
	}
	return current, nil
}

// Clock returns the time since the kernel started. Every process sees the same value, and setting the
// wall clock does not move it, so deadlines are stored in it.
type Clock func() time.Duration
