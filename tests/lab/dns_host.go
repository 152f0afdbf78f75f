package lab

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Chroot is a machine without a boot: its own /etc and /run around the guest's glibc, dnsmasq and
// openresolv, on the lab's network. It serves where the order of units does not matter.
type Chroot struct{ Root string }

// NewChroot makes a root with the files, later ones over earlier ones.
func NewChroot(t testing.TB, layers ...Files) *Chroot {
	t.Helper()
	require.NotEmpty(t, os.Getenv(isolatedVariable), "a chroot is mounted only in the lab's own namespaces")
	c := &Chroot{Root: t.TempDir()}
	require.NoError(t, syscall.Mount("tmpfs", c.Root, "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(c.Root, syscall.MNT_DETACH)) })
	for target, source := range map[string]string{
		"usr": filepath.Join(CacheDir(), "dns", "usr"), "dev": "/dev", "proc": "/proc", "sys": "/sys",
		"lab/tools": filepath.Join(CacheDir(), "bin"), "lab/build": filepath.Dir(Tool(t, "slipway")),
	} {
		require.NoError(t, os.MkdirAll(c.Path(target), 0o755))
		require.NoError(t, syscall.Mount(source, c.Path(target), "", syscall.MS_BIND|syscall.MS_REC, ""))
	}
	files := Files{
		"/bin": {Link: "usr/bin"}, "/lib": {Link: "usr/lib"}, "/lib64": {Link: "usr/lib64"}, "/var/run": {Link: "../run"},
		"/run/.keep": {}, "/tmp/.keep": {},
		"/etc/passwd":        {Text: "root:x:0:0::/:\ndnsmasq:x:996:996::/:\n"},
		"/etc/nsswitch.conf": {Text: "passwd: files\ngroup: files\nhosts: files dns\n"},
	}
	for _, layer := range layers {
		maps.Copy(files, layer)
	}
	c.Install(t, files)
	return c
}

// Path returns where the lab sees one of the chroot's files.
func (c *Chroot) Path(path string) string { return filepath.Join(c.Root, path) }

// Install puts files into the chroot.
func (c *Chroot) Install(t testing.TB, files Files) {
	t.Helper()
	for path, file := range files {
		if file.Link == "" {
			WriteFile(t, c.Path(path), []byte(file.Text))
			continue
		}
		require.NoError(t, os.MkdirAll(filepath.Dir(c.Path(path)), 0o755))
		require.NoError(t, os.Symlink(file.Link, c.Path(path)))
	}
}

// Command prepares a shell command.
func (c *Chroot) Command(command string) *exec.Cmd {
	return &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-ec", command}, Dir: "/",
		Env:         []string{"PATH=/lab/build:/lab/tools:/usr/sbin:/usr/bin"},
		SysProcAttr: &syscall.SysProcAttr{Chroot: c.Root},
	}
}

// Try runs a shell command, and returns all its output.
func (c *Chroot) Try(command string) (string, error) {
	out, err := c.Command(command).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

// Run is Try for a command that must succeed.
func (c *Chroot) Run(t testing.TB, command string) string {
	t.Helper()
	out, err := c.Try(command)
	require.NoError(t, err, "%s: %s", command, out)
	return out
}

var (
	execStart  = regexp.MustCompile(`(?m)^ExecStart=(.*)`)
	programDir = regexp.MustCompile(storePath.String() + `/s?bin/`)
)

// UnitCommand returns what a rendered service runs, as a shell command for the chroot's own programs.
func (c *Chroot) UnitCommand(t testing.TB, service string) string {
	t.Helper()
	command := execStart.FindStringSubmatch(ReadFile(t, c.Path("/etc/systemd/system/"+service+".service")).Text)[1]
	if script := strings.TrimSpace(command); strings.Contains(script, "-unit-script-") {
		command = ReadFile(t, c.Path(script)).Text
	} else {
		command = "exec " + strings.Replace(command, " --enable-dbus", "", 1)
	}
	return programDir.ReplaceAllString(command, "")
}

// AddAddresses gives the lab further addresses, for the servers of a test.
func AddAddresses(t testing.TB, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		MustRun(t, "ip", "address", "add", address+"/32", "dev", "lo")
		t.Cleanup(func() { require.NoError(t, exec.Command("ip", "address", "delete", address+"/32", "dev", "lo").Run()) })
	}
}

// Silence makes whatever is sent to the addresses vanish without an error.
func Silence(t testing.TB, addresses ...string) {
	t.Helper()
	commands := []string{"link add silent0 up type veth peer name silent1", "link set silent1 up"}
	for _, address := range addresses {
		commands = append(commands, "route add "+address+" dev silent0", "neighbour add "+address+" lladdr 02:00:00:00:00:01 dev silent0")
	}
	for _, command := range commands {
		MustRun(t, "ip", strings.Fields(command)...)
	}
	t.Cleanup(func() { require.NoError(t, exec.Command("ip", "link", "delete", "silent0").Run()) })
}
