package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

func TestBootstrap(t *testing.T) {
	l := lab.New(t)
	l.Boot(t, "bootstrap", lab.GuestOptions{})

	// Without a token there is no kubeconfig, and that must hold up nothing.
	l.Node.Until(t, "systemctl is-active multi-user.target && systemctl is-active scuttle")
	l.Node.Until(t, "systemd-inhibit --list --no-pager | grep slipway")
	l.Node.Run(t, "test ! -e /var/lib/kubelet/kubeconfig")
	daemon := l.Node.Run(t, "systemctl show --value --property=MainPID scuttle")

	l.Kubectl(t, "--namespace=kube-system", "create", "secret", "generic", "bootstrap-token-abcdef", "--type=bootstrap.kubernetes.io/token",
		"--from-literal=token-id=abcdef", "--from-literal=token-secret=0123456789abcdef", "--from-literal=usage-bootstrap-authentication=true")
	l.Node.Install(t, lab.Files{"/var/lib/secrets/bootstrap-token": {Text: "abcdef.0123456789abcdef\n"}})
	l.WaitForReady(t)
	waitForRecord(t, l)
	assert.Equal(t, daemon, l.Node.Run(t, "systemctl show --value --property=MainPID scuttle"))
	l.Node.Journal(t, 0).RequireNone(t, adviceToRecord)

	l.Deploy(t, web, agent)
	l.Node.Reboot(t, "systemctl reboot")
	requireCleanDeparture(t, l.Node.Journal(t, -1))
	waitForSchedulable(t, l)
}
