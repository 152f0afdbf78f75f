package boot

import (
	"time"

	"golang.org/x/sys/unix"
)

// Uptime is the machine's own Clock.
func Uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // It fails only for an unknown clock.
	return time.Duration(now.Nano())
}
