package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// unnamed runs a command without --node, and with a $HOSTNAME.
func (n *node) unnamed(hostname string, words ...string) lab.Result {
	n.t.Helper()
	own := []string{"--kubeconfig", n.kubeconfig, "--state-dir", n.stateDir}
	return lab.Run(n.t, "env", slices.Concat(n.env, []string{"HOSTNAME=" + hostname, lab.Tool(n.t, "slipway")}, words, own)...)
}

func TestTheDaemonDrainsTheNodeOfItsCredential(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	daemon := n.daemon("--node=the-host-name", "--delete=false")
	daemon.Signal(syscall.SIGTERM)
	assert.Zero(t, daemon.Wait(t))
	assert.Empty(t, n.pods())
	assert.Contains(t, daemon.Log(), "Looking after Node "+n.name)
}

// k3s writes its kubeconfig after the daemon has started, and with --with-node-id makes up the name then.
func TestTheDaemonTakesTheNameOfACredentialThatComesLater(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	later := filepath.Join(t.TempDir(), "kubelet.kubeconfig")
	daemon := n.start("scuttle", "--node=the-host-name", "--kubeconfig", later, "--delete=false")
	daemon.WaitForLog(t, "Waiting for a usable kubeconfig")
	require.NoError(t, os.Symlink(n.kubeconfig, later))
	daemon.WaitForLog(t, "Recorded Node "+n.name)
	daemon.Signal(syscall.SIGTERM)
	assert.Zero(t, daemon.Wait(t))
	assert.Empty(t, n.pods())
}

func TestTheCredentialsNameWinsOverTheFilesButNotOverAnOperators(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	assert.NotZero(t, n.run("drain", "--node=another", "--timeout=5s").Code)
	assert.NotZero(t, n.unnamed("another", "drain", "--timeout=5s").Code)
	assert.Equal(t, []string{"web"}, n.pods())

	n.settings(`{"node": "the-host-name"}`)
	hostname, err := os.Hostname()
	require.NoError(t, err)
	drain := n.unnamed(hostname, "drain")
	assert.Zero(t, drain.Code, drain.Stderr)
	assert.Empty(t, n.pods())
	assert.Zero(t, n.unnamed("", "uncordon").Code)
	assert.False(t, n.cordoned())
}

func TestKubeletsKubeconfigIsFoundInItsUsualPlaces(t *testing.T) {
	n := newNode(t)
	for _, path := range []string{"/etc/kubernetes/kubelet.conf", "/var/lib/rancher/rke2/agent/kubelet.kubeconfig"} {
		// In a mount namespace of its own, whose /etc and /var/lib are empty.
		script := `mount -t tmpfs tmpfs /etc && mount -t tmpfs tmpfs /var/lib && install -D "$1" "$2" && exec "$3" drain --dry-run --state-dir "$4"`
		out, err := exec.Command("unshare", "--mount", "sh", "-c", script, "-", n.kubeconfig, path, lab.Tool(t, "slipway"), n.stateDir).CombinedOutput()
		assert.NoError(t, err, "%s", out)
		assert.Contains(t, string(out), n.name)
	}
}
