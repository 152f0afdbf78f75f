package systemd

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
	godbus "github.com/godbus/dbus/v5"
	"k8s.io/apimachinery/pkg/util/wait"
)

// reexecPatience covers a daemon-reexec, during which systemd answers nobody.
const reexecPatience = 2 * time.Second

// SoftReboots returns how often userspace has been rebooted under this kernel, and when it last started.
// systemd counts since version 256.
func SoftReboots(ctx context.Context) (count int, last time.Time, err error) {
	if !Running() {
		return 0, last, nil
	}
	read := func(ctx context.Context, manager *dbus.Conn) error {
		number, err := managerNumber(ctx, manager, "SoftRebootsCount")
		if count = int(number); count > 0 {
			number, err = managerNumber(ctx, manager, "UserspaceTimestamp")
			last = time.UnixMicro(number)
		}
		return err
	}
	_ = wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, reexecPatience, true, func(context.Context) (bool, error) {
		err = withManager(ctx, read) // It says more than the poll's own error.
		return err == nil, nil
	})
	return count, last, err
}

// managerNumber returns 0 for a property that this systemd lacks. go-systemd gives it as text, like "@u 1".
func managerNumber(ctx context.Context, manager *dbus.Conn, property string) (int64, error) {
	text, err := manager.GetManagerPropertyContext(ctx, property)
	if refusal, ok := errors.AsType[godbus.Error](err); ok && refusal.Name == "org.freedesktop.DBus.Error.UnknownProperty" {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	_, digits, _ := strings.Cut(text, " ")
	return strconv.ParseInt(digits, 10, 64)
}
