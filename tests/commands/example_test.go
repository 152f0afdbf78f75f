package commands

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

func TestTheExampleFleetsSecretsWorkOnARealAPIServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	secret := func(name string) string { return filepath.Join(dir, "secrets", "control-plane", name) }
	makeSecrets := func(workers ...string) {
		command := exec.Command(checkout.Path("hosts", "make-secrets"), append([]string{"127.0.0.1"}, workers...)...)
		command.Dir = dir
		out, err := command.CombinedOutput()
		require.NoError(t, err, string(out))
	}
	makeSecrets()
	before := lab.ReadFile(t, secret("ca.crt"))
	makeSecrets("worker-1")
	assert.Equal(t, before, lab.ReadFile(t, secret("ca.crt")))

	etcd := "http://127.0.0.1:" + lab.FreePort(t)
	lab.Start(t, exec.Command(lab.Tool(t, "etcd"), "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", "http://127.0.0.1:"+lab.FreePort(t)))
	lab.Start(t, exec.Command(lab.Tool(t, "kube-apiserver"), "--etcd-servers", etcd, "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", "--authorization-mode=Node,RBAC", "--client-ca-file", secret("ca.crt"),
		"--tls-cert-file", secret("apiserver.crt"), "--tls-private-key-file", secret("apiserver.key"), "--token-auth-file", secret("tokens.csv"),
		"--service-account-issuer=lab", "--service-account-key-file", secret("service-account.key"), "--service-account-signing-key-file", secret("service-account.key")))
	admin := lab.Connect(t, secret("admin.kubeconfig"))
	lab.Eventually(t, lab.Patience, "the API server", func() bool {
		return admin.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	admin.Kubectl(t, "apply", "-f", checkout.Path("manifests"))

	worker := filepath.Join(dir, "secrets", "worker-1")
	may := func(action string, credential ...string) string {
		return lab.Run(t, "kubectl", append(strings.Fields("--kubeconfig="+os.DevNull+" --cache-dir= --server=https://127.0.0.1:6443 --certificate-authority="+
			worker+"/ca.crt auth can-i "+action), credential...)...).Stdout
	}
	holder := func(name string) []string {
		return []string{"--client-certificate", secret(name + ".crt"), "--client-key", secret(name + ".key")}
	}
	token := "--token=" + strings.TrimSpace(lab.ReadFile(t, worker+"/bootstrap-token").Text)
	assert.Equal(t, "yes\n", may("create certificatesigningrequests", token))
	assert.Equal(t, "no\n", may("list secrets", token))
	assert.Equal(t, "yes\n", may("patch nodes/control-plane", holder("node")...))
	assert.Equal(t, "yes\n", may("create bindings", holder("scheduler")...))
	assert.Equal(t, "yes\n", may("create serviceaccounts", holder("controller-manager")...))
}
