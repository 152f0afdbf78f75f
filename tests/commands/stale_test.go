package commands

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"slipway/tests/lab"
)

func TestAConnectionThatDiedWhileTheDaemonWasIdleCostsNoDeparture(t *testing.T) {
	n := newNode(t)
	n.pod("cache")
	relay := n.behindRelay()
	daemon := n.daemon()
	relay.forget()
	assert.Zero(t, terminate(t, daemon))
	assert.Empty(t, n.pods())
	assert.Nil(t, n.object())
}

func TestAConnectionThatDiesInMidDrainIsReplaced(t *testing.T) {
	n := newNode(t)
	n.blockedPod("ledger")
	relay := n.behindRelay()
	drain := n.startBlocked("drain")
	relay.forget()
	n.pod("latecomer") // Only a watch that works shows it.
	n.openBudget("ledger")
	assert.Zero(t, drain.Wait(t))
	assert.Empty(t, n.pods())
}

func TestTheDaemonTakesUpAReplacedKubeconfig(t *testing.T) {
	n := newNode(t)
	n.pod("cache")
	direct := n.kubeconfig
	n.inflict(nil)
	proxied := n.kubeconfig
	n.kubeconfig = n.UserKubeconfig(t, "bootstrap")
	daemon := n.start("scuttle")
	daemon.WaitForLog(t, "Waiting for the API server")
	require.NoError(t, os.Rename(proxied, n.kubeconfig))
	daemon.WaitForLog(t, "Recorded Node")

	// Its watch goes on, so nothing tells it that this one no longer works either.
	n.refuse(http.StatusUnauthorized, everything)
	lab.WriteFile(t, n.kubeconfig, []byte(lab.ReadFile(t, direct).Text))
	assert.Zero(t, terminate(t, daemon))
	assert.Empty(t, n.pods())
}

// hang is a shell command that never ends, with a child. It stores the child's process ID in a file.
func hang(file string) string {
	return "sleep 1000 & echo $! >" + file + ".new; mv " + file + ".new " + file + "; wait"
}

func (n *node) untilHanging(file string) {
	n.t.Helper()
	n.until("the command to hang", func() bool { return exists(file) })
}

func (n *node) untilHangIsKilled(file string) {
	n.t.Helper()
	process := "/proc/" + strings.TrimSpace(lab.ReadFile(n.t, file).Text)
	n.until("the hung command's end", func() bool { return !exists(process) })
}

// usePlugin has the node's credential come from a plugin, which first runs a shell command.
func (n *node) usePlugin(first string) {
	n.t.Helper()
	credential, err := json.Marshal(map[string]any{
		"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
		"status": map[string]string{"clientCertificateData": string(n.credential.Cert), "clientKeyData": string(n.credential.Key)},
	})
	require.NoError(n.t, err)
	answer := lab.WriteFile(n.t, filepath.Join(n.t.TempDir(), "credential"), credential)
	config, err := clientcmd.LoadFromFile(n.kubeconfig)
	require.NoError(n.t, err)
	config.AuthInfos["lab"] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
		Command: "/bin/sh", Args: []string{"-c", first + "; cat " + answer},
	}}
	require.NoError(n.t, clientcmd.WriteToFile(*config, n.kubeconfig))
}

func TestAHungCredentialPluginDefeatsNeitherADeadlineNorCtrlC(t *testing.T) {
	n := newNode(t)
	hung := filepath.Join(t.TempDir(), "hung")
	n.usePlugin(hang(hung))
	drain := n.start("drain")
	n.untilHanging(hung)
	drain.Signal(syscall.SIGINT)
	assert.Equal(t, 1, drain.Wait(t))
	assert.NotContains(t, drain.Log(), "deadline exceeded")
	n.untilHangIsKilled(hung)

	drain = n.start("drain", "--timeout=2s")
	assert.Equal(t, 1, drain.Wait(t))
	assert.Contains(t, drain.Log(), "credential plugin")
	n.untilHangIsKilled(hung)
}

func TestACredentialPluginThatHangsOnceCostsNoDeparture(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"scuttle", "drain"} {
		t.Run(command, func(t *testing.T) {
			n := newNode(t)
			n.pod("cache")
			hung := filepath.Join(t.TempDir(), "hung")
			n.usePlugin("test -e " + hung + " || { " + hang(hung) + "; }")
			process := n.start(command, "--api-patience=2m")
			if n.untilHanging(hung); command == "scuttle" {
				process.Signal(syscall.SIGTERM)
			}
			assert.Zero(t, process.Wait(t))
			assert.Empty(t, n.pods())
		})
	}
}

func TestAHungRebootCommandIsEndedAndBackedOutOf(t *testing.T) {
	n := ownFleet(t, 1)[0]
	hung := filepath.Join(t.TempDir(), "hung")
	reboot := n.start("reboot", "--reboot-command", hang(hung))
	n.untilHanging(hung)
	reboot.Signal(syscall.SIGINT)
	assert.Equal(t, 1, reboot.Wait(t))
	n.untilHangIsKilled(hung)
	assert.Empty(t, n.leftovers())

	reboot = n.start("reboot", "--reboot-command", hang(hung), "--drain-timeout=10s")
	assert.Equal(t, 1, reboot.Wait(t))
	assert.Contains(t, reboot.Log(), "--reboot-command failed: it did not end within 10s")
	n.untilHangIsKilled(hung)
	assert.Empty(t, n.leftovers())
}
