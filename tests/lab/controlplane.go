package lab

import (
	"net"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Cluster is a cluster as its administrator sees it.
type Cluster struct {
	kubernetes.Interface
	Config     *rest.Config
	Kubeconfig string
}

// Connect reaches a cluster through an administrator's kubeconfig.
func Connect(t testing.TB, kubeconfig string) *Cluster {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	return &Cluster{Interface: client, Config: config, Kubeconfig: kubeconfig}
}

// Kubectl runs a kubectl command that must succeed.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return MustRun(t, "kubectl", append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", ""}, args...)...)
}

// ControlPlane is a real etcd and kube-apiserver, with Node authorization and NodeRestriction.
type ControlPlane struct {
	*Cluster
	CA        *Authority
	Server    string
	APIServer *Process
	dir       string
}

// ControlPlaneOptions choose where the API server listens.
type ControlPlaneOptions struct {
	Address string   // By default 127.0.0.1.
	Port    string   // By default a free one.
	Flags   []string // Further flags for kube-apiserver.
}

// StartControlPlane starts etcd and the API server, and waits until they are ready.
func StartControlPlane(t testing.TB, options ControlPlaneOptions) *ControlPlane {
	t.Helper()
	if options.Address == "" {
		options.Address = "127.0.0.1"
	}
	if options.Port == "" {
		options.Port = FreePort(t)
	}
	cp := &ControlPlane{CA: NewAuthority(t), Server: "https://" + net.JoinHostPort(options.Address, options.Port), dir: t.TempDir()}
	serving, toKubelet := cp.CA.Server(t, options.Address), cp.CA.Client(t, "kube-apiserver", "system:masters")
	for name, content := range map[string][]byte{
		"ca.crt": cp.CA.Cert, "ca.key": cp.CA.Key, "server.crt": serving.Cert, "server.key": serving.Key,
		"client.crt": toKubelet.Cert, "client.key": toKubelet.Key,
	} {
		WriteFile(t, cp.file(name), content)
	}

	etcd, peer := "http://127.0.0.1:"+FreePort(t), "http://127.0.0.1:"+FreePort(t)
	Start(t, exec.Command(Tool(t, "etcd"), "--data-dir", cp.file("etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer))
	cp.APIServer = Start(t, exec.Command(Tool(t, "kube-apiserver"), append([]string{
		"--etcd-servers", etcd, "--bind-address", options.Address, "--secure-port", options.Port,
		"--advertise-address", options.Address, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16",
		"--tls-cert-file", cp.file("server.crt"), "--tls-private-key-file", cp.file("server.key"),
		"--client-ca-file", cp.file("ca.crt"), "--authorization-mode=Node,RBAC", "--enable-bootstrap-token-auth",
		"--kubelet-client-certificate", cp.file("client.crt"), "--kubelet-client-key", cp.file("client.key"),
		"--kubelet-preferred-address-types=InternalIP", "--allow-privileged",
		"--enable-admission-plugins=NodeRestriction", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=lab", "--service-account-key-file", cp.file("server.key"),
		"--service-account-signing-key-file", cp.file("server.key"),
	}, options.Flags...)...))

	cp.Cluster = Connect(t, cp.UserKubeconfig(t, "admin", "system:masters"))
	// In a NixOS VM test the control plane may be emulated too.
	Eventually(t, 2*Patience, "the API server", func() bool {
		require.False(t, cp.APIServer.Exited(), "kube-apiserver exited")
		api := cp.Discovery().RESTClient()
		return api.Get().AbsPath("/readyz").Do(t.Context()).Error() == nil &&
			api.Get().AbsPath("/api/v1/namespaces/default").Do(t.Context()).Error() == nil
	})
	return cp
}

func (cp *ControlPlane) file(name string) string { return filepath.Join(cp.dir, name) }

// StartControllers starts kube-controller-manager with the named controllers; "*" is all of them.
func (cp *ControlPlane) StartControllers(t testing.TB, controllers string) {
	t.Helper()
	Start(t, exec.Command(Tool(t, "kube-controller-manager"), "--kubeconfig", cp.Kubeconfig,
		"--controllers", controllers, "--leader-elect=false", "--secure-port=0",
		"--cluster-signing-cert-file", cp.file("ca.crt"), "--cluster-signing-key-file", cp.file("ca.key"),
		"--root-ca-file", cp.file("ca.crt"), "--service-account-private-key-file", cp.file("server.key"),
		"--flex-volume-plugin-dir", cp.file("flex"), "--node-monitor-grace-period=10m"))
}

// StartScheduler starts kube-scheduler.
func (cp *ControlPlane) StartScheduler(t testing.TB) {
	t.Helper()
	Start(t, exec.Command(Tool(t, "kube-scheduler"), "--kubeconfig", cp.Kubeconfig, "--leader-elect=false", "--secure-port=0"))
}

// UserKubeconfig writes a kubeconfig for a user, and returns its path.
func (cp *ControlPlane) UserKubeconfig(t testing.TB, user string, groups ...string) string {
	t.Helper()
	return WriteKubeconfig(t, cp.Server, cp.CA.Cert, cp.CA.Client(t, user, groups...))
}

// NodeCredential issues the certificate that a node's kubelet would have.
func (cp *ControlPlane) NodeCredential(t testing.TB, node string) KeyPair {
	t.Helper()
	return cp.CA.Client(t, "system:node:"+node, "system:nodes")
}

// WriteKubeconfig writes a self-contained kubeconfig, and returns its path.
func WriteKubeconfig(t testing.TB, server string, ca []byte, credential KeyPair) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"lab": {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"lab": {ClientCertificateData: credential.Cert, ClientKeyData: credential.Key}},
		Contexts:       map[string]*clientcmdapi.Context{"lab": {Cluster: "lab", AuthInfo: "lab"}},
		CurrentContext: "lab",
	}, path))
	return path
}
