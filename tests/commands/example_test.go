package commands

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509/pkix"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

func TestTheExampleControlPlaneStartsFromItsEvaluatedUnits(t *testing.T) {
	t.Parallel()
	if !inOwnNamespaces(t) {
		return
	}
	o := newOperator(t)
	m := newExampleMachine(t, o.on("control-plane", "/var/lib"))
	secret := func(name string) string { return o.secret("control-plane", name) }
	deploy := func() {
		out, err := m.command(t, "fleet-secrets", "ExecStart").CombinedOutput()
		require.NoError(t, err, string(out))
	}

	out, err := m.command(t, "fleet-secrets", "ExecStart").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "is missing or empty: run make-secrets")
	o.makeSecrets(t)
	o.copySecrets(t, "control-plane")
	o.copySecrets(t, "worker-1")
	deploy()

	var services []*lab.Process
	await := func(what string, done func() bool) {
		t.Helper()
		lab.Eventually(t, lab.Patience, what, func() bool {
			for _, service := range services {
				require.False(t, service.Exited(), "%s exited", service.Cmd.Path)
			}
			return done()
		})
	}
	askEtcd := func(port string, holders ...string) error {
		config := &tls.Config{RootCAs: authorities(t, secret("etcd-ca.crt"))}
		for _, holder := range holders {
			pair, err := tls.LoadX509KeyPair(secret(holder+".crt"), secret(holder+".key"))
			require.NoError(t, err)
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
		}
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
		response, err := client.Get("https://127.0.0.1:" + port + "/version")
		if err != nil {
			return err
		}
		return response.Body.Close()
	}

	services = append(services, m.start(t, "etcd"))
	await("etcd", func() bool { return askEtcd("2379", "apiserver-etcd") == nil })
	for _, port := range []string{"2379", "2380"} {
		assert.NoError(t, askEtcd(port, "apiserver-etcd"))
		assert.Error(t, askEtcd(port), "port %s without a certificate", port)
		assert.Error(t, askEtcd(port, "node"), "port %s with a node's certificate", port)
	}
	for line := range strings.Lines(lab.MustRun(t, "ss", "--no-header", "--listening", "--tcp", "--numeric")) {
		assert.Contains(t, line, "127.0.0.1:")
	}

	apiServer := m.start(t, "kube-apiserver")
	services = append(services, apiServer)
	postStart := m.command(t, "kube-apiserver", "ExecStartPost")
	postStart.Env = append(postStart.Env, fmt.Sprint("MAINPID=", apiServer.Cmd.Process.Pid))
	started := lab.Start(t, postStart)
	await("the API server", started.Exited)
	require.Zero(t, started.Wait(t))
	admin := lab.Connect(t, secret("admin.kubeconfig"))
	admin.Kubectl(t, "apply", "-f", checkout.Path("manifests"))
	services = append(services, m.start(t, "kube-controller-manager"), m.start(t, "kube-scheduler"))

	// What a worker's kubelet does with its bootstrap kubeconfig.
	bootstrap := strings.ReplaceAll(m.files["etc/slipway/bootstrap-kubeconfig"].Text, "/var/lib", o.on("worker-1", "/var/lib"))
	newcomer := lab.Connect(t, lab.WriteFile(t, "/run/bootstrap-kubeconfig", []byte(bootstrap)))
	_, err = newcomer.CoreV1().Secrets("").List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsForbidden(err), "the token lists Secrets: %v", err)
	request, key := nodeCertificateRequest(t, "worker-1")
	requests := newcomer.CertificatesV1().CertificateSigningRequests()
	_, err = requests.Create(t.Context(), request, metav1.CreateOptions{})
	require.NoError(t, err)
	await("the worker's certificate", func() bool {
		request, err = requests.Get(t.Context(), request.Name, metav1.GetOptions{})
		require.NoError(t, err)
		return len(request.Status.Certificate) > 0
	})
	assert.Equal(t, "AutoApproved", request.Status.Conditions[0].Reason)

	ca := []byte(lab.ReadFile(t, secret("ca.crt")).Text)
	asNode := func(credential lab.KeyPair) *lab.Cluster {
		return lab.Connect(t, lab.WriteKubeconfig(t, admin.Config.Host, ca, credential))
	}
	worker := asNode(lab.KeyPair{Cert: request.Status.Certificate, Key: key})
	controlPlane := asNode(lab.KeyPair{Cert: []byte(lab.ReadFile(t, secret("node.crt")).Text), Key: []byte(lab.ReadFile(t, secret("node.key")).Text)})
	for name, kubelet := range map[string]*lab.Cluster{"worker-1": worker, "control-plane": controlPlane} {
		_, err = kubelet.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	await("a range of flannel's network for the worker", func() bool {
		return strings.HasPrefix(admin.Kubectl(t, "get", "node", "worker-1", "--output=jsonpath={.spec.podCIDR}"), "10.244.")
	})
	assert.Equal(t, exampleAddresses["control-plane"],
		admin.Kubectl(t, "get", "endpointslice", "kubernetes", "--output=jsonpath={.endpoints[*].addresses[*]}"))

	admin.Kubectl(t, "create", "deployment", "hello", "--image=busybox")
	await("the scheduler's verdict on a Deployment's pod", func() bool {
		return strings.Contains(admin.Kubectl(t, "get", "pods", "--output=jsonpath={.items[*].status.conditions[*].message}"), "0/2 nodes are available")
	})
	require.NoError(t, worker.CoreV1().Nodes().Delete(t.Context(), "worker-1", metav1.DeleteOptions{}))

	// A renewal. The key has been made anew, so it arrives as root's.
	deploy()
	assert.NoFileExists(t, systemctlLog, "a deploy without a renewal restarted something")
	require.NoError(t, os.Remove(secret("scheduler.key")))
	require.NoError(t, os.Remove("/var/lib/secrets/scheduler.key"))
	o.makeSecrets(t)
	o.copySecrets(t, "control-plane")
	deploy()
	assert.Subset(t, strings.Fields(lab.ReadFile(t, systemctlLog).Text),
		[]string{"try-restart", "etcd.service", "kube-apiserver.service", "kube-controller-manager.service", "kube-scheduler.service", "kubelet.service"})
	services[len(services)-1].Kill()
	m.start(t, "kube-scheduler").WaitForLog(t, "Serving securely")
}

func nodeCertificateRequest(t *testing.T, node string) (*certificatesv1.CertificateSigningRequest, []byte) {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	encodedKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	request, err := cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, nil, nil)
	require.NoError(t, err)
	return &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    request,
			SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, encodedKey
}
