package scenarios

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

// The real chart and controller, with the example control plane's values and queues.
func TestAddonsKueue(t *testing.T) {
	if os.Getenv("SLIPWAY_KUEUE") == "" {
		t.Skip("Kueue takes minutes to build: run 'tests/tools/install kueue', and set SLIPWAY_KUEUE=1")
	}
	dir, frontProxy := t.TempDir(), lab.NewAuthority(t)
	client := frontProxy.Client(t, "front-proxy-client")
	l := startAddonLab(t,
		"--proxy-client-cert-file", lab.WriteFile(t, dir+"/client.crt", client.Cert),
		"--proxy-client-key-file", lab.WriteFile(t, dir+"/client.key", client.Key),
		"--requestheader-client-ca-file", lab.WriteFile(t, dir+"/ca.crt", frontProxy.Cert),
		"--requestheader-allowed-names=front-proxy-client", "--requestheader-username-headers=X-Remote-User",
		"--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-")
	file := fmt.Sprintf(`
	addons:
		- {name: coredns, namespace: kube-system, pre: ["%[2]s/coredns.yaml"]}
		- name: kueue
			namespace: kueue-system
			chart: {path: "%[1]s/kueue-chart", valuesFiles: ["%[2]s/kueue-values.yaml"]}
			post: ["%[2]s/kueue-queues.yaml"]
			ready: [{kind: ClusterQueue, name: batch, condition: Active}]`, lab.CacheDir(), checkout.Path("hosts", "addons"))

	// The pod is called ready before the controller even starts.
	run := l.begin(t, file, "--timeout=5m")
	lab.Eventually(t, time.Minute, "the release", func() bool { return run.Exited() || strings.Contains(run.Log(), "APIService") })
	require.False(t, run.Exited())
	startKueueController(t, l)
	require.Zero(t, run.Wait(t))
	t.Log(run.Log())
	assert.NotContains(t, run.Log(), "only its endpoint was checked")
	assert.Equal(t, "True", l.field(t, "", "clusterqueue/batch", `.status.conditions[?(@.type=="Active")].status`))

	l.Kubectl(t, "create", "--filename", l.write(t, "job.yaml", `
	apiVersion: batch/v1
	kind: Job
	metadata: {name: work, labels: {kueue.x-k8s.io/queue-name: batch}}
	spec:
		template:
			spec:
				restartPolicy: Never
				containers: [{name: work, image: localhost/work, resources: {requests: {cpu: 1}}}]`))
	l.Kubectl(t, "wait", "job/work", "--for=condition=Complete", "--timeout=2m")
	assert.Equal(t, "True", l.field(t, "default", "workloads", `.items[0].status.conditions[?(@.type=="Admitted")].status`))

	before := l.writes(t)
	l.apply(t, 0, file)
	assert.Equal(t, before, l.writes(t))

	// An upgrade must leave alone the certificates that the controller has put into the chart's objects.
	l.apply(t, 0, strings.Replace(file, "valuesFiles:", "values: {controllerManager: {manager: {logLevel: 1}}}, valuesFiles:", 1))
	assert.Equal(t, []string{"superseded", "deployed"}, l.revisions(t, "kueue-system", "kueue"))
}

// startKueueController runs the controller in a root of its own, with what kubelet would mount there.
func startKueueController(t *testing.T, l *addonLab) {
	t.Helper()
	const namespace, account = "kueue-system", "/var/run/secrets/kubernetes.io/serviceaccount/"
	root := t.TempDir()
	for path, text := range map[string]string{
		"/manager":            lab.ReadFile(t, lab.Tool(t, "kueue")).Text,
		"/config.yaml":        l.field(t, namespace, "configmap/kueue-manager-config", `.data.controller_manager_config\.yaml`),
		account + "token":     l.Kubectl(t, "create", "token", "kueue-controller-manager", "--namespace", namespace),
		account + "ca.crt":    string(l.CA.Cert),
		account + "namespace": namespace,
	} {
		lab.WriteFile(t, root+path, []byte(text))
	}
	require.NoError(t, os.Chmod(root+"/manager", 0o755))
	server, err := url.Parse(l.Server)
	require.NoError(t, err)
	cmd := exec.Command("/manager", "--config=/config.yaml")
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Chroot: root}
	cmd.Env = []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port()}
	controller := lab.Start(t, cmd)

	lab.Eventually(t, time.Minute, "Kueue to make its certificate", func() bool {
		require.False(t, controller.Exited())
		secret, err := l.CoreV1().Secrets(namespace).Get(t.Context(), "kueue-webhook-server-cert", metav1.GetOptions{})
		require.NoError(t, err)
		for name, content := range secret.Data {
			lab.WriteFile(t, filepath.Join(root, "tmp/k8s-webhook-server/serving-certs", name), content)
		}
		return len(secret.Data) > 0
	})
}
