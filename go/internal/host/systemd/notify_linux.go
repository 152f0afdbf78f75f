package systemd

import (
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sys/unix"
)

// notify sends a message to the service manager, if there is one, with any descriptors.
func notify(message string, descriptors ...int) {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return
	}
	var rights []byte
	if len(descriptors) > 0 { // go-systemd cannot send these.
		rights = unix.UnixRights(descriptors...)
	}
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(socket)
		err = unix.Sendmsg(socket, []byte(message), rights, &unix.SockaddrUnix{Name: address}, 0)
	}
	if err != nil {
		slog.Warn("Cannot notify systemd: " + err.Error())
	}
}

// Ready tells systemd that the service has started.
func Ready() { notify(daemon.SdNotifyReady) }

// Status sets the line that `systemctl status` shows.
func Status(line string) { notify("STATUS=" + strings.ReplaceAll(line, "\n", "; ")) }

// Alive resets the service's watchdog.
func Alive() { notify(daemon.SdNotifyWatchdog) }

// AliveInterval returns how often Alive must be called.
func AliveInterval() time.Duration {
	if limit, _ := daemon.SdWatchdogEnabled(false); limit > 0 {
		return limit / 3
	}
	return time.Hour
}

// store has systemd hold a descriptor across restarts of the service.
func store(name string, file *os.File) {
	notify("FDSTORE=1\nFDPOLL=0\nFDNAME="+name, int(file.Fd()))
}

func unstore(name string) { notify("FDSTOREREMOVE=1\nFDNAME=" + name) }

// stored returns the descriptor that an earlier process of the service stored, or nil.
func stored(name string) *os.File {
	for _, file := range activation.Files(true) {
		if file.Name() == name {
			return file
		}
	}
	return nil
}
