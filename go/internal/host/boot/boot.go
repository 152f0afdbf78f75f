// Package boot tells which boot this is and how long it has lasted.
package boot

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ID returns the kernel's identifier of this boot, which kubelet reports on the Node too.
func ID() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", fmt.Errorf("cannot tell which boot this is: %w: mount /proc", err)
	}
	return strings.TrimSpace(string(id)), nil
}

// Uptime returns the time since boot. Every process sees the same value, and setting the clock does
// not move it, so deadlines are stored in it.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}
