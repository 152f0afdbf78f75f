package lab

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab/checkout"
)

// These agree with tests/nix/hosts/common, and with the addresses that the NixOS test driver gives out.
const (
	NodeName            = "worker-1"
	ControlPlaneAddress = "192.168.1.1"
)

// Lab is a control plane and one node.
type Lab struct {
	*ControlPlane
	Node *Node
}

// Join boots one of the hosts in tests/nix/hosts, and waits until its Node is Ready.
func Join(t testing.TB, host string) *Lab {
	t.Helper()
	l := New(t)
	l.Boot(t, host, GuestOptions{})
	l.WaitForReady(t)
	return l
}

// New starts the lab's network and a whole control plane, with the manifests that Slipway ships.
func New(t testing.TB) *Lab {
	t.Helper()
	if !Attached() {
		startNetwork(t)
	}
	l := &Lab{ControlPlane: StartControlPlane(t, ControlPlaneOptions{Address: ControlPlaneAddress, Port: "6443"})}
	l.StartControllers(t, "*")
	l.StartScheduler(t)
	l.Kubectl(t, "apply", "-f", checkout.Path("manifests"))
	return l
}

// Boot gives a host its secrets and boots it. In a NixOS VM test, that host has booted already.
func (l *Lab) Boot(t testing.TB, host string, options GuestOptions) {
	t.Helper()
	options.number = 1
	l.boot(t, host, options)
}

// BootSecond boots a host whose lab.number is 2, and returns the lab as it is with that node.
func (l *Lab) BootSecond(t testing.TB, host string) *Lab {
	t.Helper()
	second := &Lab{ControlPlane: l.ControlPlane}
	second.boot(t, host, GuestOptions{number: 2})
	return second
}

func newNode(number int, host string, key ssh.Signer) *Node {
	return &Node{Name: fmt.Sprint("worker-", number), address: nodeAddress(number), key: key, generation: host}
}

func nodeAddress(number int) string { return fmt.Sprint("192.168.1.", number+1) }

func (l *Lab) boot(t testing.TB, host string, options GuestOptions) {
	t.Helper()
	node := newNode(options.number, host, nil)
	MustRun(t, "ip", "route", "replace", fmt.Sprintf("10.244.%d.0/24", options.number), "via", node.address)
	secrets := l.secrets(t, node.Name)
	if Attached() {
		l.attach(t, node, secrets)
	} else {
		l.Node = startGuest(t, host, secrets, options)
	}
}

func (l *Lab) secrets(t testing.TB, node string) Files {
	t.Helper()
	credential := l.NodeCredential(t, node)
	return Files{
		"/var/lib/secrets/ca.crt":   {Text: string(l.CA.Cert)},
		"/var/lib/secrets/node.crt": {Text: string(credential.Cert)},
		"/var/lib/secrets/node.key": {Text: string(credential.Key)},
	}
}

func (l *Lab) attach(t testing.TB, node *Node, secrets Files) {
	t.Helper()
	require.Equal(t, node.generation, os.Getenv(attachedVariable), "the VM test booted another host than the scenario needs")
	key, err := ssh.ParsePrivateKey([]byte(ReadFile(t, os.Getenv("SLIPWAY_LAB_SSH_KEY")).Text))
	require.NoError(t, err)
	l.Node, node.key = node, key
	l.Node.BootID(t)
	l.Node.Install(t, secrets)
}

// WaitForReady waits until the Node is Ready in the machine's current boot, and returns it.
func (l *Lab) WaitForReady(t testing.TB) *corev1.Node {
	t.Helper()
	bootID := l.Node.BootID(t)
	return l.WaitForNode(t, "Ready", func(node *corev1.Node) bool {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				return condition.Status == corev1.ConditionTrue && node.Status.NodeInfo.BootID == bootID
			}
		}
		return false
	})
}

// WaitForNode waits until the Node exists and is as described, and returns it.
func (l *Lab) WaitForNode(t testing.TB, description string, is func(*corev1.Node) bool) *corev1.Node {
	t.Helper()
	for start := time.Now(); time.Since(start) < Patience; time.Sleep(500 * time.Millisecond) {
		require.False(t, l.Node.IsOff(), "the guest is off")
		if node, err := l.CoreV1().Nodes().Get(t.Context(), l.Node.Name, metav1.GetOptions{}); err == nil && is(node) {
			return node
		}
	}
	journal, _ := l.Node.Try("journalctl --boot --lines=40 --no-hostname")
	t.Fatalf("the Node did not become %s. The end of its journal:\n%s", description, journal)
	return nil
}
