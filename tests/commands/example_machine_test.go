package commands

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

const (
	ownNamespacesVariable = "SLIPWAY_LAB_OWN_NAMESPACES"
	exampleStore          = "/run/store/"
	systemctlLog          = "/run/systemctl.log"
)

// inOwnNamespaces reports whether the test has network and mount namespaces to itself. If not, it
// has run the test again in such, and the caller is to return.
func inOwnNamespaces(t *testing.T) bool {
	t.Helper()
	if os.Getenv(ownNamespacesVariable) == t.Name() {
		return true
	}
	self, err := os.Executable()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", self, "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), ownNamespacesVariable+"="+t.Name())
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, string(out))
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return false
}

// exampleMachine makes the test's namespaces into the example's control plane, as tests/rendered has it.
type exampleMachine struct {
	files map[string]checkout.File
	users map[string]int
}

func newExampleMachine(t *testing.T, varLib string) exampleMachine {
	t.Helper()
	require.Equal(t, t.Name(), os.Getenv(ownNamespacesVariable), "call inOwnNamespaces first")
	m := exampleMachine{files: readTree(t, checkout.Path("tests", "rendered", "example")), users: map[string]int{}}
	lab.MustRun(t, "ip", "address", "add", exampleAddresses["control-plane"]+"/32", "dev", "lo")
	require.NoError(t, unix.Mount("tmpfs", "/run", "tmpfs", 0, "mode=0755"))

	for name, file := range m.files {
		if name, ok := strings.CutPrefix(name, "nix/store/"); ok {
			require.NoError(t, os.Chmod(lab.WriteFile(t, exampleStore+name, []byte(file.Text)), 0o755))
		}
	}
	// Not links, because only root may enter the lab's cache.
	for _, path := range []string{"etcd/bin/etcd", "kubernetes/bin/kube-apiserver", "kubernetes/bin/kube-controller-manager", "kubernetes/bin/kube-scheduler"} {
		bind(t, lab.Tool(t, filepath.Base(path)), lab.WriteFile(t, exampleStore+"hash-"+path, nil))
	}
	// No systemd runs here, so the test does what it is asked to.
	systemctl := lab.WriteFile(t, exampleStore+"hash-systemd/bin/systemctl", []byte("#!/bin/sh\necho \"$*\" >>"+systemctlLog+"\n"))
	require.NoError(t, os.Chmod(systemctl, 0o755))

	passwd := m.files["etc/passwd"].Text
	bind(t, lab.WriteFile(t, "/run/passwd", []byte(passwd)), "/etc/passwd")
	for line := range strings.Lines(passwd) {
		fields := strings.Split(line, ":")
		id, err := strconv.Atoi(fields[2])
		require.NoError(t, err)
		m.users[fields[0]] = id
	}

	require.NoError(t, os.MkdirAll(varLib, 0o755))
	bind(t, varLib, "/var/lib")
	for line := range strings.Lines(m.files["etc/tmpfiles.d/folders.conf"].Text) {
		rule := strings.Fields(line)
		mode, err := strconv.ParseUint(rule[2], 8, 32)
		require.NoError(t, err)
		require.NoError(t, os.Mkdir(rule[1], fs.FileMode(mode)))
		require.NoError(t, os.Chown(rule[1], m.users[rule[3]], -1))
	}
	return m
}

func bind(t *testing.T, source, target string) {
	t.Helper()
	require.NoError(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
}

// command returns one of a service's commands, with the service's user, folder and environment.
func (m exampleMachine) command(t *testing.T, service, key string) *exec.Cmd {
	t.Helper()
	text := strings.ReplaceAll(m.files["etc/systemd/system/"+service+".service"].Text, "/nix/store/", exampleStore)

	settings := map[string]string{}
	var environment []string
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", " ")) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		settings[name] = value
		if name == "Environment" {
			var variable string
			require.NoError(t, json.Unmarshal([]byte(value), &variable))
			if strings.HasPrefix(variable, "PATH=") {
				variable += ":/usr/bin:/bin"
			}
			environment = append(environment, variable)
		}
	}
	words := strings.Fields(settings[key])
	require.NotEmpty(t, words, "%s has no %s", service, key)
	id, known := m.users[cmp.Or(settings["User"], "root")]
	require.True(t, known, "%s runs as a user that does not exist", service)

	cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
	cmd.Dir, cmd.Env = cmp.Or(settings["WorkingDirectory"], "/"), environment
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}}
	return cmd
}

func (m exampleMachine) start(t *testing.T, service string) *lab.Process {
	t.Helper()
	return lab.Start(t, m.command(t, service, "ExecStart"))
}
