package scenarios

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// usePlugin has the units' next start get the node's credential from a plugin.
func usePlugin(t *testing.T, l *lab.Lab) {
	t.Helper()
	credential := l.NodeCredential(t, lab.NodeName)
	const version = "client.authentication.k8s.io/v1"
	answer, err := json.Marshal(map[string]any{"apiVersion": version, "kind": "ExecCredential", "status": map[string]string{
		"clientCertificateData": string(credential.Cert), "clientKeyData": string(credential.Key),
	}})
	require.NoError(t, err)
	const files = `"client-certificate":"/var/lib/secrets/node.crt","client-key":"/var/lib/secrets/node.key"`
	kubeconfig := l.Node.Run(t, "cat /etc/slipway/kubeconfig")
	require.Contains(t, kubeconfig, files)
	l.Node.Install(t, lab.Files{
		"/var/lib/secrets/answer.json": {Text: string(answer)},
		"/etc/slipway/kubeconfig": {Text: strings.Replace(kubeconfig, files,
			`"exec":{"apiVersion":"`+version+`","interactiveMode":"Never","command":"cat","args":["/var/lib/secrets/answer.json"]}`, 1)},
	})
}

// wantAddress has a target want the static address, as networking.defaultGateway would. Otherwise only the card
// does, at its arrival, and NixOS comes back from a soft-reboot without a network.
func wantAddress(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Node.Install(t, lab.Files{"/run/systemd/system/network-online.target.wants/" + staticAddress: {Link: "/etc/systemd/system/" + staticAddress}})
}

// The units are in their sandbox here, from which they must ask systemd which boot it is, and run a credential plugin.
func TestSoftReboot(t *testing.T) {
	l := lab.Join(t, "keeper")
	l.Deploy(t, single)
	kernel := l.Node.BootID(t)
	usePlugin(t, l)
	wantAddress(t, l)

	stage(t, l, "it drains, and keeps its slot until the node is back", func(t *testing.T) {
		l.Node.Begin(t, "systemctl soft-reboot")
		l.Node.Until(t, "systemctl show --value --property=SoftRebootsCount | grep -x 1")
		require.Equal(t, kernel, l.Node.BootID(t))
		waitForReturn(t, l)
		l.Node.Until(t, "journalctl --boot -u slipway-return | grep 'Gave back the slot'")

		journal := l.Node.Journal(t, 0).From(t, lab.Begun)
		journal.RequireOrder(t, leaving, `slipway: Cordoned Node worker-1`, `pod: web-\S+ finished with the network up`,
			`slipway: Drained Node worker-1: 1 evicted`, `systemd: Stopped kubelet\.service`, networkStopped,
			`systemd: Started kubelet\.service`, `slipway: Uncordoned Node worker-1`)
		journal.RequireOrder(t, `systemd: Started kubelet\.service`, slotReturned)
		journal.RequireNone(t, `Assuming that there has been no soft-reboot|`+stopTimedOut)
		assert.Len(t, journal.Matching(leaving), 1)
		l.Node.Until(t, "slipway report | grep Clean")
		l.WaitForWorkloads(t, single)
	})
}
