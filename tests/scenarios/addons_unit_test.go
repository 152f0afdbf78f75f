package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

func TestAddonsUnits(t *testing.T) {
	const manifest, file = "/var/lib/secrets/admin/settings.yaml", "/etc/slipway/addons.json"
	const settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {answer: 42}}"
	l := lab.New(t)
	leases := l.CoordinationV1().Leases("kube-system")
	_, err := leases.Create(t.Context(), &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: "slipway-addons"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("another"), LeaseDurationSeconds: new(int32(3600))},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	files := lab.Files{
		"/usr/bin/slipway-addons":           lab.ReadFile(t, lab.Tool(t, "slipway-addons")),
		"/var/lib/secrets/admin/kubeconfig": lab.ReadFile(t, l.Kubeconfig),
		manifest:                            {Text: settings},
	}
	// The add-ons need none of these, which would slow the guest.
	for _, unit := range []string{"containerd", "kubelet", "scuttle", "scuttle-clear-pods", "slipway-images"} {
		files["/etc/systemd/system/"+unit+".service"] = checkout.File{Link: "/dev/null"}
	}
	l.Boot(t, "addons", lab.GuestOptions{Files: files})

	t.Log("The boot ends while the first attempt waits.")
	l.Node.Until(t, "systemctl is-system-running | grep -E 'running|degraded'")
	l.Node.Until(t, "journalctl --unit=slipway-addons | grep 'another holds it'")
	l.Node.Run(t, "chmod -R go= /var/lib/secrets/admin && systemctl is-active slipway-addons")

	t.Log("The API server refuses the number, and the unit shows as failed until the next attempt.")
	require.NoError(t, leases.Delete(t.Context(), "slipway-addons", metav1.DeleteOptions{}))
	l.Node.Until(t, "systemctl is-failed slipway-addons && systemctl show slipway-addons-retry | grep -x SubState=auto-restart")
	l.Node.Install(t, lab.Files{manifest: {Text: strings.Replace(settings, "42", `"42"`, 1)}})
	l.Node.Run(t, "chmod -R go= /var/lib/secrets/admin")

	t.Log("It is tried again, and a further failure would be waited out for twice as long.")
	l.Node.Until(t, "systemctl show slipway-addons-retry | grep -x SubState=exited")
	assert.Equal(t, "42", l.Kubectl(t, "get", "--namespace=settings", "configmap/settings", "--output=jsonpath={.data.answer}"))
	assert.Equal(t, "success", l.Node.Run(t, "systemctl show --value --property=Result slipway-addons"))
	assert.NotEqual(t, "10s", l.Node.Run(t, "systemctl show --value --property=RestartUSecNext slipway-addons-retry"))

	t.Log("A deploy of other add-ons stops the unit and starts it.")
	l.Node.Run(t, "sed -i 's/\"namespace\":\"settings\"/\"namespace\":\"moved\"/' "+file+
		" && systemctl stop slipway-addons-retry && systemctl start slipway-addons-retry")
	l.Node.Until(t, "systemctl show slipway-addons-retry | grep -x SubState=exited")
	l.Kubectl(t, "get", "--namespace=moved", "configmap/settings")
}
