package commands

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// machine is a worker's rendered units on a real systemd and containerd, for a node of the shared cluster.
type machine struct {
	*node
	container *lab.Container
}

// newMachine prepares one, which has not booted yet.
func newMachine(t *testing.T) machine {
	t.Helper()
	n := newNode(t)
	container := (&lab.Lab{ControlPlane: n.ControlPlane}).NewContainer(t, "worker")
	ours := strings.NewReplacer(lab.NodeName, n.name, "https://"+lab.ControlPlaneAddress+":6443", n.Server)
	files := lab.Files{
		"/var/lib/secrets/node.crt": {Text: string(n.credential.Cert)},
		"/var/lib/secrets/node.key": {Text: string(n.credential.Key)},
	}
	for path, file := range lab.Rendered(t, "worker") {
		if text := ours.Replace(file.Text); text != file.Text {
			file.Text = text
			files[path] = file
		}
	}
	container.Install(t, files)
	return machine{n, container}
}

func (m machine) boot() {
	m.t.Helper()
	m.container.Boot(m.t, "systemctl is-active scuttle")
}

// log returns what Slipway has logged since the last call, each line after its priority.
func (m machine) log() string {
	m.t.Helper()
	return m.container.Run(m.t, "journalctl --sync && journalctl -t slipway --cursor-file=/run/cursor --output=cat --output-fields=PRIORITY,MESSAGE")
}

func (m machine) untilLogged(text string) {
	m.t.Helper()
	m.until(text, func() bool { return strings.Contains(m.container.Run(m.t, "journalctl -t slipway"), text) })
}

// warning matches the priorities from emergency to warning in a machine's log.
const warning = `(?m)^[0-4]$`

func TestAUnitsJournalHasItsLastWords(t *testing.T) {
	m := newMachine(t)
	m.boot()
	// The program has ended before journald reads a word of it. It is not the process that systemd
	// started, whose unit journald remembers for some seconds.
	m.container.Run(t, `journald=$(systemctl show --value --property=MainPID systemd-journald); kill -STOP $journald
		systemd-run --wait --unit=brief sh -c 'slipway clear-pods --state-dir=/run/brief; true'; kill -CONT $journald`)
	assert.Contains(t, m.container.Run(t, "journalctl --sync && journalctl -u brief -t slipway"), "Nothing to clear")
}

func TestUnitsAdviseOnlyWhenSomethingIsWrong(t *testing.T) {
	m := newMachine(t)
	m.boot()
	m.untilLogged("Recorded Node")
	log := m.log()
	assert.Contains(t, log, "Nothing to clear: no Node has been recorded on this machine yet")
	assert.NotContains(t, log, "slipway node record")
	assert.NotRegexp(t, warning, log)
	assert.Regexp(t, "Imported and pinned localhost/slipway-pause", m.container.Run(t, "journalctl -u slipway-images"))

	// A deploy queues each restart by itself, so containerd can be down already when kubelet's begins.
	m.container.Run(t, "systemctl stop containerd && systemctl restart kubelet")
	log = m.log()
	assert.Contains(t, log, "Nothing is cleared for now: the container runtime is stopped or restarting (containerd.service)")
	assert.Contains(t, log, "is the one that was recorded")
	assert.NotContains(t, log, "--cri-socket")
	assert.NotRegexp(t, warning, log)

	clearPods := func(flags string) string {
		t.Helper()
		result := m.container.Try(t, "slipway clear-pods "+flags)
		require.Equal(t, 1, result.Code, result)
		return result.Stdout + result.Stderr
	}
	const asUnit = "--kubelet-stopped --cri-unit=containerd.service"
	assert.Contains(t, clearPods(asUnit+" --cri-socket=/run/containerd/wrong.sock"), "check --cri-socket")

	m.container.Run(t, "systemctl stop containerd")
	assert.Contains(t, clearPods(""), "check --cri-socket", "typed by hand")
	assert.Contains(t, clearPods("--cri-unit=misspelt.service"), "check --cri-socket")
	assert.Contains(t, clearPods(asUnit+" --output=json"), `"verdict": "unknown"`)
	assert.Contains(t, clearPods(asUnit+" --shutdown"), "containers get no grace in this shutdown")

	m.container.Run(t, `mkdir -p /run/systemd/system/containerd.service.d && printf '[Service]\nRestart=no\n' >/run/systemd/system/containerd.service.d/zz.conf`+
		" && systemctl daemon-reload && systemctl start containerd && systemctl kill --signal=KILL containerd")
	m.until("containerd to fail", func() bool { return m.container.Try(t, "systemctl is-failed containerd").Code == 0 })
	assert.Contains(t, clearPods(asUnit), "ended unexpectedly: see 'journalctl -u containerd.service'")

	// As at a boot after an administrator's deletion: kubelet is about to register.
	m.container.Run(t, "systemctl stop scuttle && systemctl restart kubelet")
	m.delete()
	m.container.Run(t, "systemctl start scuttle")
	m.untilLogged("Waiting for kubelet to register")
	m.register()
	m.untilLogged(string(m.object().UID))
	assert.NotContains(t, m.log(), "restart kubelet")
	m.delete()
	m.untilLogged("restart kubelet to rejoin")
}

func TestOnlyAPersonIsAdvisedToRecordTheNode(t *testing.T) {
	n := newNode(t)
	assert.Contains(t, n.expect(0, "clear-pods"), "run 'slipway node record'")
	assert.Contains(t, n.expect(1, "node check"), "run 'slipway node record'")
	assert.NotContains(t, n.expect(0, "clear-pods", "--kubelet-stopped"), "slipway node record")
	assert.Equal(t, n.json("clear-pods"), n.json("clear-pods", "--kubelet-stopped"))
}

func TestOnlyAFirstBootExplainsAMissingKubeconfig(t *testing.T) {
	n := newNode(t)
	missing := "--kubeconfig=" + filepath.Join(t.TempDir(), "kubeconfig")
	const advice = "pass kubelet's with --kubeconfig"

	unit := n.start("scuttle", "--shutdown-only", missing)
	unit.WaitForLog(t, "Waiting for kubelet's credential")
	assert.NotContains(t, unit.Log(), advice)
	unit.Kill()

	typed := n.start("scuttle", missing)
	typed.WaitForLog(t, advice)
	typed.Kill()

	n.expect(0, "node record")
	n.start("scuttle", "--shutdown-only", missing).WaitForLog(t, advice)
}
