package commands

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"slipway/tests/lab"
)

// rig is a cluster of its own, whose machines run the real daemon and units' commands. Only kubelet and the boot are played.
type rig struct {
	*lab.ControlPlane
	t        testing.TB
	machines []*computer
	bootTime time.Duration
}

// computer has a root directory with NixOS's links, and a boot ID of its own.
type computer struct {
	*node
	rig  *rig
	root string
	// programs returns what a boot starts.
	programs func() []*exec.Cmd

	mutex   sync.Mutex
	running []*lab.Process
	// boots are the times at which kubelet reported each.
	boots []time.Time
	// bootedAt is the lab's own uptime at the last, in seconds.
	bootedAt int64
	off      bool
}

func newRig(t testing.TB, controllers string) *rig {
	t.Helper()
	if test, is := t.(*testing.T); is {
		test.Parallel()
	}
	r := &rig{ControlPlane: lab.StartControlPlane(t, lab.ControlPlaneOptions{}), t: t, bootTime: 200 * time.Millisecond}
	r.StartControllers(t, controllers)
	first := makeNodeIn(t, r.ControlPlane)
	first.applyLockManifest()
	first.delete()
	return r
}

// add boots a machine whose daemon takes every request, and has some further flags.
func (r *rig) add(flags ...string) *computer {
	m := r.build()
	m.programs = func() []*exec.Cmd {
		return []*exec.Cmd{
			m.command("scuttle", slices.Concat([]string{
				"--shutdown-only", "--delete=false", "--lock-group=default", "--accept-request=reboot", "--accept-request=power-off",
				"--root", m.root, "--reboot-command", m.press("reboot"), "--power-off-command", m.press("off"),
			}, flags)...),
			m.command("lock return", "--root", m.root),
		}
	}
	m.boot()
	return m
}

// build makes a machine that is off.
func (r *rig) build() *computer {
	m := &computer{node: makeNodeIn(r.t, r.ControlPlane), rig: r, root: r.t.TempDir()}
	r.machines = append(r.machines, m)
	m.takePodsOf("rig")
	m.patch(`{"metadata": {"labels": {"kubernetes.io/hostname": "`+m.name+`"}}, "status": {"allocatable": {"pods": "110"}}}`, "status")
	m.deploy("first", "1.34.3")

	button := filepath.Join(m.root, "button")
	require.NoError(r.t, syscall.Mkfifo(button, 0o600))
	presses, err := os.OpenFile(button, os.O_RDWR, 0)
	require.NoError(r.t, err)
	var firmware sync.WaitGroup
	stop := context.AfterFunc(r.t.Context(), func() { _ = presses.Close() })
	r.t.Cleanup(func() {
		stop()
		_ = presses.Close()
		firmware.Wait()
		m.powerCut()
	})
	firmware.Go(func() {
		for lines := bufio.NewScanner(presses); lines.Scan(); {
			time.Sleep(100 * time.Millisecond) // systemd takes longer to stop the daemon.
			if m.powerCut(); lines.Text() == "off" {
				m.setReady("Unknown")
			} else if time.Sleep(r.bootTime); r.t.Context().Err() == nil {
				m.boot()
			}
		}
	})
	return m
}

func (m *computer) press(word string) string { return "echo " + word + " > " + m.root + "/button" }

func (m *computer) path(name string) string { return filepath.Join(m.root, name) }

func (m *computer) link(target, name string) {
	assert.NoError(m.t, os.MkdirAll(filepath.Dir(m.path(name)), 0o755))
	assert.NoError(m.t, os.Symlink(target, m.path(name+".new")))
	assert.NoError(m.t, os.Rename(m.path(name+".new"), m.path(name)))
}

// deploy is `colmena apply boot`. The kubelet of a system with "broken" in its name does not start.
func (m *computer) deploy(name, kubelet string) {
	system := m.path("store/" + name)
	lab.WriteFile(m.t, system+"/slipway-versions.json", fmt.Appendf(nil, `{"kubelet": %q}`, kubelet))
	script := lab.WriteFile(m.t, system+"/bin/switch-to-configuration", []byte("#!/bin/sh\necho "+name+" $1 >> "+m.path("installed")+"\n"))
	require.NoError(m.t, os.Chmod(script, 0o755))
	links, _ := filepath.Glob(m.path("nix/var/nix/profiles/system-*-link"))
	generation := fmt.Sprintf("system-%d-link", len(links)+1)
	m.link(system, "nix/var/nix/profiles/"+generation)
	m.link(generation, "nix/var/nix/profiles/system")
}

func (m *computer) system(link string) string {
	path, err := filepath.EvalSymlinks(m.path(link))
	assert.NoError(m.t, err)
	return filepath.Base(path)
}

func (m *computer) booted() string { return m.system("run/booted-system") }

// inBoot makes a command see the machine's boot ID and uptime.
func (m *computer) inBoot(command *exec.Cmd) *exec.Cmd {
	const script = `mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"`
	wrapped := exec.Command("unshare", append([]string{
		"--mount", "--time", fmt.Sprint("--boottime=-", m.bootedAt), "--kill-child", "sh", "-c", script, m.path("boot-id"),
	}, command.Args...)...)
	wrapped.Env = command.Env
	return wrapped
}

// expect runs a command on the machine that must exit with a code, and returns all that it printed.
func (m *computer) expect(code int, command string, flags ...string) string {
	m.t.Helper()
	m.mutex.Lock()
	program := m.inBoot(m.command(command, flags...))
	m.mutex.Unlock()
	out, _ := program.CombinedOutput()
	require.Equal(m.t, code, program.ProcessState.ExitCode(), "slipway %s %v:\n%s", command, flags, out)
	return string(out)
}

func (m *computer) boot() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	system, id := m.system("nix/var/nix/profiles/system"), strings.ToLower(rand.Text())
	m.link(m.path("store/"+system), "run/booted-system")
	m.link(m.path("store/"+system), "run/current-system")
	_, _ = os.Remove(m.path("boot-id")), os.Remove(m.path("run/reboot-required"))
	var uptime unix.Timespec
	assert.NoError(m.t, unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime))
	m.bootedAt = uptime.Sec
	lab.WriteFile(m.t, m.path("boot-id"), []byte(id+"\n"))
	for _, program := range m.programs() {
		m.running = append(m.running, lab.Start(m.t, m.inBoot(program)))
	}
	if m.off = false; strings.Contains(system, "broken") {
		m.setReady("Unknown")
		return
	}
	m.patch(`{"status": {"nodeInfo": {"bootID": "`+id+`", "kubeletVersion": "v1.34.3"}}}`, "status")
	m.setReady("True")
	m.boots = append(m.boots, time.Now())
}

func (n *node) setReady(status string) {
	patch := `{"status": {"conditions": [{"type": "Ready", "status": "` + status + `"}]}}`
	_, err := n.CoreV1().Nodes().PatchStatus(context.Background(), n.name, []byte(patch))
	assert.NoError(n.t, err)
}

func (m *computer) powerCut() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, process := range m.running {
		process.Kill()
	}
	m.running, m.off = nil, true
}

func (m *computer) die() {
	m.powerCut()
	m.setReady("Unknown")
}

func (m *computer) bootCount() int {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return len(m.boots)
}

func (m *computer) daemonProcess() *lab.Process {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.running[0]
}

func (r *rig) deploy(name string) {
	for _, m := range r.machines {
		m.deploy(name, "1.34.3")
	}
}

func (r *rig) fleetArgs(command string, flags ...string) []string {
	return append([]string{command, "--kubeconfig", r.Kubeconfig}, flags...)
}

// fleet runs a command of slipway-fleet that must exit with a code, and returns all that it printed.
func (r *rig) fleet(code int, command string, flags ...string) string {
	r.t.Helper()
	result := lab.Run(r.t, "slipway-fleet", r.fleetArgs(command, flags...)...)
	require.Equal(r.t, code, result.Code, "slipway-fleet %s %v:\n%s%s", command, flags, result.Stdout, result.Stderr)
	return result.Stdout + result.Stderr
}

func (r *rig) startFleet(command string, flags ...string) *lab.Process {
	return lab.Start(r.t, exec.Command(lab.Tool(r.t, "slipway-fleet"), r.fleetArgs(command, flags...)...))
}

func (r *rig) untilStatusSays(text string) {
	r.t.Helper()
	start := time.Now()
	for status := r.fleet(0, "status"); !strings.Contains(status, text); status = r.fleet(0, "status") {
		require.Less(r.t, time.Since(start), 2*time.Minute, "the status does not say %q:\n%s", text, status)
		time.Sleep(200 * time.Millisecond)
	}
}

// settle waits until every machine has published.
func (r *rig) settle() {
	r.t.Helper()
	r.untilStatusSays(fmt.Sprintf("\n%d current\n", len(r.machines)))
}

func (r *rig) requireNothingLeft() {
	r.t.Helper()
	for _, m := range r.machines {
		node := m.object()
		assert.Empty(r.t, node.Spec.Taints, m.name)
		assert.NotContains(r.t, node.Annotations, "slipway/request", m.name)
	}
}
