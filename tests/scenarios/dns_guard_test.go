package scenarios

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

type guardProcess struct {
	*lab.Process
	file string
}

func startGuard(t testing.TB, file string) guardProcess {
	return guardProcess{lab.Start(t, exec.Command(lab.Tool(t, "slipway"), "dns", "guard", "--file", file, "--nameserver", clusterDNSAddress)), file}
}

func (g guardProcess) waitForServers(t testing.TB, servers ...string) {
	t.Helper()
	lab.Eventually(t, time.Minute, strings.Join(servers, ", "), func() bool {
		return slices.Equal(servers, nameserversIn(lab.ReadFile(t, g.file).Text))
	})
}

func (g guardProcess) requireRestores(t testing.TB, text string) {
	t.Helper()
	g.Signal(syscall.SIGTERM)
	require.Zero(t, g.Wait(t))
	require.Equal(t, text, lab.ReadFile(t, g.file).Text)
}

func TestDNSGuardProgram(t *testing.T) {
	const untidy = "\ufeff# Provider\r\nsearch a.test\r\nnameserver fe80::1%eth0\r\nnameserver 192.0.2.2\r\nnameserver 192.0.2.3"
	newFile := func(t *testing.T) string {
		return lab.WriteFile(t, filepath.Join(t.TempDir(), "resolv.conf"), []byte("nameserver 192.0.2.1\n"))
	}
	mountOver := func(t *testing.T, source string, flags uintptr) string {
		target := newFile(t)
		require.NoError(t, syscall.Mount(source, target, "", syscall.MS_BIND, ""))
		t.Cleanup(func() { require.NoError(t, syscall.Unmount(target, 0)) })
		require.NoError(t, syscall.Mount("", target, "", syscall.MS_BIND|syscall.MS_REMOUNT|flags, ""))
		return target
	}

	t.Run("restores the latest file after a crash", func(t *testing.T) {
		g := startGuard(t, newFile(t))
		g.waitForServers(t, clusterDNSAddress, "192.0.2.1")
		require.NoError(t, os.Rename(lab.WriteFile(t, g.file+".new", []byte(untidy)), g.file))
		g.waitForServers(t, clusterDNSAddress, "fe80::1%eth0", "192.0.2.2")
		g.Kill()
		g = startGuard(t, g.file)
		g.WaitForLog(t, "Guarding")
		g.requireRestores(t, untidy)
	})

	t.Run("guards a bind mount", func(t *testing.T) {
		source := newFile(t)
		g := startGuard(t, mountOver(t, source, 0))
		g.waitForServers(t, clusterDNSAddress, "192.0.2.1")
		lab.WriteFile(t, source, []byte(untidy))
		g.waitForServers(t, clusterDNSAddress, "fe80::1%eth0", "192.0.2.2")
		g.requireRestores(t, untidy)
	})

	t.Run("says what is wrong and changes nothing", func(t *testing.T) {
		file, protected := newFile(t), newFile(t)
		require.NoError(t, os.Chmod(protected, 0o444))
		for _, c := range [][]string{
			{`"10.96.0.300" is not a nameserver's address`, "--nameserver", "10.96.0.300"},
			{"--fallback", "--fallback", "dns.test"},
			{"is read-only (read-only file system)", "--file", mountOver(t, file, syscall.MS_RDONLY)},
			{"is read-only (its mode is 0444)", "--file", protected},
			{"not a regular file", "--file", t.TempDir()},
			{"does not exist", "--file", filepath.Join(t.TempDir(), "absent", "resolv.conf")},
			{"the guarded file itself", "--upstream-file", file},
		} {
			result := lab.Run(t, "slipway", append([]string{"dns", "guard", "--file", file, "--nameserver", clusterDNSAddress}, c[1:]...)...)
			require.Equal(t, 2, result.Code, c)
			require.Contains(t, result.Stderr, c[0])
			require.Equal(t, 1, strings.Count(result.Stderr, "\n"))
			require.Equal(t, "nameserver 192.0.2.1\n", lab.ReadFile(t, file).Text)
		}
	})
}
