package lab

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

var hidden sync.Once

// HideHost keeps programs that run natively from the host's own systemd, bus, containerd and Slipway,
// and nests their cgroups in ours. It changes only the lab's mount namespace.
func HideHost(t testing.TB) {
	t.Helper()
	hidden.Do(func() {
		require.NotEmpty(t, os.Getenv(isolatedVariable), "call lab.Main from TestMain")
		for _, dir := range []string{"/run/containerd", "/run/flannel", "/run/netns", "/var/lib/cni"} {
			require.NoError(t, os.MkdirAll(dir, 0o755))
		}
		for _, dir := range []string{
			"/run/containerd", "/run/flannel", "/run/netns", "/var/lib/cni", "/run/systemd", "/run/dbus",
			"/etc/slipway", "/var/lib/slipway", "/etc/kubernetes", "/var/lib/rancher",
		} {
			if _, err := os.Stat(dir); err == nil {
				require.NoError(t, unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
			}
		}
		for line := range strings.Lines(ReadFile(t, "/proc/self/mounts").Text) {
			if mount := strings.Fields(line); strings.HasPrefix(mount[2], "cgroup") {
				require.NoError(t, unix.Unmount(mount[1], unix.MNT_DETACH))
				MustRun(t, "mount", "-t", mount[2], "-o", mount[3], mount[0], mount[1])
			}
		}
	})
}
