package lab

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"

	"slipway/tests/lab/checkout"
)

// Container is the guest's root under runc, where systemd, logind and containerd run at native speed. It
// shares the host's kernel, so it has neither kubelet nor pods: kubelet's unit runs a program that sleeps.
type Container struct {
	name   string // It names a cgroup too, which all containers of the host can see.
	bundle string
	init   *Process
}

// NewContainer unpacks the guest's root with a host's rendered files and the lab's first node's secrets.
func (l *Lab) NewContainer(t testing.TB, host string) *Container {
	t.Helper()
	HideHost(t)
	c := &Container{name: "slipway-lab-" + rand.Text(), bundle: t.TempDir()}
	root := filepath.Join(c.bundle, "rootfs")
	require.NoError(t, os.Mkdir(root, 0o755))
	MustRun(t, "debugfs", "-R", "rdump / "+root, filepath.Join(CacheDir(), "guest", "root.img"))

	extra := Files{"/usr/bin/kubelet": {Text: "#!/bin/sh\nexec sleep infinity\n"}}
	for _, unit := range []string{"ssh", "systemd-modules-load", "systemd-remount-fs", "systemd-sysctl", "systemd-udev-trigger"} {
		extra["/etc/systemd/system/"+unit+".service"] = checkout.File{Link: "/dev/null"}
	}
	unused, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	require.NoError(t, err)
	c.Install(t, guestFiles(t, host, unused, l.secrets(t, NodeName), extra))
	c.configure(t)
	return c
}

// configure changes runc's default, which keeps the kernel's settings read-only, as far as systemd needs.
func (c *Container) configure(t testing.TB) {
	t.Helper()
	path := filepath.Join(c.bundle, "config.json")
	MustRun(t, "runc", "spec", "--bundle", c.bundle)
	var spec map[string]any
	require.NoError(t, json.Unmarshal([]byte(ReadFile(t, path).Text), &spec))
	var capabilities []string
	for name := range strings.FieldsSeq("CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER KILL MKNOD SETGID SETPCAP SETUID SYS_ADMIN") {
		capabilities = append(capabilities, "CAP_"+name)
	}
	spec["root"] = map[string]any{"path": "rootfs"}
	spec["process"] = map[string]any{
		"cwd": "/", "env": []string{"container=runc", "PATH=/usr/sbin:/usr/bin"},
		"args":         []string{"sh", "-c", "mount -t cgroup2 cgroup2 /sys/fs/cgroup && exec /lib/systemd/systemd"},
		"capabilities": map[string]any{"bounding": capabilities, "effective": capabilities, "permitted": capabilities},
	}
	var namespaces []map[string]string
	for kind := range strings.FieldsSeq("cgroup ipc mount pid uts") { // The network is the lab's.
		namespaces = append(namespaces, map[string]string{"type": kind})
	}
	spec["linux"].(map[string]any)["namespaces"] = namespaces
	text, err := json.Marshal(spec)
	require.NoError(t, err)
	WriteFile(t, path, text)
}

func (c *Container) runc(command string, args ...string) []string {
	return append([]string{"--root", filepath.Join(c.bundle, "state"), command}, args...)
}

// Boot starts systemd, and waits until a shell command succeeds there.
func (c *Container) Boot(t testing.TB, ready string) {
	t.Helper()
	c.init = Start(t, exec.Command(Tool(t, "runc"), c.runc("run", "--bundle", c.bundle, c.name)...))
	t.Cleanup(func() { _ = exec.Command(Tool(t, "runc"), c.runc("delete", "--force", c.name)...).Run() }) // It may be off.
	Eventually(t, time.Minute, ready, func() bool {
		require.False(t, c.init.Exited(), "systemd has ended")
		return Run(t, "runc", c.runc("exec", c.name, "sh", "-c", ready)...).Code == 0
	})
}

// Try runs a shell command in the container.
func (c *Container) Try(t testing.TB, command string) Result {
	t.Helper()
	return Run(t, "runc", c.runc("exec", c.name, "sh", "-c", command)...)
}

// Run runs a shell command that must succeed, and returns its standard output.
func (c *Container) Run(t testing.TB, command string) string {
	t.Helper()
	return MustRun(t, "runc", c.runc("exec", c.name, "sh", "-c", command)...)
}

// Install lays files over the container's root.
func (c *Container) Install(t testing.TB, files Files) {
	t.Helper()
	root := filepath.Join(c.bundle, "rootfs")
	archive := WriteFile(t, filepath.Join(root, "files.tar"), files.Tar(t))
	MustRun(t, "chroot", root, "tar", "-xf", filepath.Base(archive), "--keep-directory-symlink")
}

// PowerOff returns how long `systemctl poweroff` takes to end systemd.
func (c *Container) PowerOff(t testing.TB) time.Duration {
	t.Helper()
	start := time.Now()
	Run(t, "runc", c.runc("exec", c.name, "systemctl", "poweroff")...) // The shutdown may end it.
	select {
	case <-c.init.done:
	case <-time.After(Patience):
		t.Fatal("the container did not power off")
	}
	return time.Since(start)
}

// StateDir is the host's path of Slipway's state.
func (c *Container) StateDir() string { return filepath.Join(c.bundle, "rootfs/var/lib/slipway") }
