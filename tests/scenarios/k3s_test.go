package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

const flannelLease = "/run/flannel/subnet.env"

// playFlannel gives the node a range for its pods, as flannel's agent and its plugin would: through the bridge plugin,
// which refuses a bridge that has another address.
func playFlannel(t *testing.T, l *lab.Lab, number int) (podCIDR string) {
	t.Helper()
	podCIDR = fmt.Sprintf("10.244.%d.0/24", number)
	lab.MustRun(t, "ip", "route", "replace", podCIDR, "via", "192.168.1.2")
	l.Node.Until(t, "true")
	l.Node.Install(t, lab.Files{
		flannelLease: {Text: fmt.Sprintf("FLANNEL_NETWORK=10.244.0.0/16\nFLANNEL_SUBNET=10.244.%d.1/24\n", number)},
		"/etc/cni/net.d/10-flannel.conflist": {Text: `{"cniVersion": "1.0.0", "name": "cbr0", "plugins": [{"type": "bridge", "bridge": "cni0",
			"isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "` + podCIDR + `"}}]}`},
	})
	return podCIDR
}

// assignRange plays the controller, which gives each new Node the next free range.
func assignRange(t *testing.T, l *lab.Lab, podCIDR string) {
	t.Helper()
	l.WaitForReady(t)
	l.Kubectl(t, "patch", "node", lab.NodeName, "--patch", fmt.Sprintf(`{"spec": {"podCIDR": %q, "podCIDRs": [%[1]q]}}`, podCIDR))
	l.Node.Until(t, "grep -F "+podCIDR+" /var/lib/slipway/state.json")
}

func TestK3sLikeAgent(t *testing.T) {
	l := lab.New(t)
	l.Boot(t, "k3s", lab.GuestOptions{})
	assignRange(t, l, playFlannel(t, l, 1))
	l.Deploy(t, web, agent)

	t.Run("the name comes from the credential, and the path from k3s's file", func(t *testing.T) {
		assert.Contains(t, l.Node.Run(t, "slipway node check"), "Node worker-1 is the one that was recorded")
		requireHealthy(t, l)
	})

	t.Run("doctor sees a bridge that is outside flannel's lease", func(t *testing.T) {
		playFlannel(t, l, 5)
		findings, _ := examine(t, l)
		assert.Contains(t, strings.Join(findings, "\n"), "cni0 has the address 10.244.1.1")
		playFlannel(t, l, 1)
	})

	require.True(t, t.Run("leave clears pods that kubelet does not start again", func(t *testing.T) {
		assert.Contains(t, l.Node.Run(t, "slipway leave 2>&1"), "join token")
		l.Node.Until(t, "journalctl --boot -t slipway | grep 'All pod sandboxes removed'")
		journal := l.Node.Journal(t, 0).From(t, `systemd: Stopping scuttle-clear-pods`)
		journal.RequireOrder(t, `slipway: Suspended the kubelet of k3s\.service`, `pod: agent-\S+ finished with the network up`,
			`slipway: All pod sandboxes removed`)
		journal.RequireNone(t, `pod: \S+ started`)
		assert.Empty(t, l.Node.Run(t, listContainers))
		assert.Empty(t, l.Node.Run(t, "ss --no-header --listening --tcp sport = 6444"), "the balancer goes with the unit")
		assert.Contains(t, l.Node.Run(t, "slipway leave"), "has left")
	}))

	require.True(t, t.Run("join undoes it, and pods start in the new Node's range", func(t *testing.T) {
		l.Node.Run(t, "test ! -e "+flannelLease)
		podCIDR := playFlannel(t, l, 7)
		assert.Contains(t, l.Node.Run(t, "slipway join"), "has joined")
		assignRange(t, l, podCIDR)
		lab.Eventually(t, lab.Patience, "three pods in the new range", func() bool {
			pods := l.Kubectl(t, "get", "pods", "--field-selector=status.phase="+string(corev1.PodRunning), "--output=jsonpath={.items[*].status.podIP}")
			return strings.Count(pods, "10.244.7.") == 3
		})
		l.WaitForPods(t, "app=web", 2)
		l.Node.Journal(t, 0).RequireNone(t, `former Node's range`)
	}))

	t.Run("a reboot gets its proof through the balancer", func(t *testing.T) {
		l.Node.Reboot(t, "systemctl reboot")
		journal := l.Node.Journal(t, -1).From(t, lab.Begun)
		journal.RequireOrder(t, leaving, `pod: web-\S+ finished with the network up`, `slipway: Deleted Node worker-1`,
			`slipway: Node worker-1 was deleted`, `slipway: Suspended the kubelet`, `pod: agent-\S+ finished with the network up`,
			`slipway: All pod sandboxes removed`, networkStopped)
		journal.RequireNone(t, stopTimedOut)
		assert.False(t, l.WaitForReady(t).Spec.Unschedulable)
	})

	require.True(t, t.Run("leave refuses while the clean-up's unit is not started", func(t *testing.T) {
		l.Node.Run(t, "systemctl stop scuttle-clear-pods")
		assert.Contains(t, l.Node.Run(t, "! slipway leave 2>&1"), "run 'systemctl start k3s.service scuttle-clear-pods.service'")
		assert.False(t, l.WaitForReady(t).Spec.Unschedulable)
		l.Node.Run(t, "systemctl start k3s.service scuttle-clear-pods.service")
	}))

	t.Run("a leave whose clean-up failed says so each time", func(t *testing.T) {
		hideFromCleanUp(t, l, "/run/k3s/containerd")
		for range 2 {
			assert.Contains(t, l.Node.Run(t, "! slipway leave 2>&1"), "the clean-up failed")
		}
	})
}
