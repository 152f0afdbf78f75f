package commands

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/tests/lab"
)

// mayDelete is the group that has the optional right to delete Nodes.
const mayDelete = "may-delete"

var nodes atomic.Int64

// node is a Node, a namespace of the same name, kubelet's credential and a state directory.
type node struct {
	*lab.ControlPlane
	t          testing.TB
	name       string
	credential lab.KeyPair
	kubeconfig string
	stateDir   string
	socket     string
	// env is added to each command's environment.
	env []string
	// proxy is the address of what stands between it and the API server, if anything does, and fault what that does.
	proxy string
	fault *atomic.Pointer[fault]
	// lockNamespace is where its fleet lock really is.
	lockNamespace string
}

// newNode makes a Node for a test, which then runs beside the others.
func newNode(t *testing.T) *node {
	t.Helper()
	t.Parallel()
	return makeNode(t)
}

func makeNode(t testing.TB) *node {
	t.Helper()
	return makeNodeIn(t, cluster(t))
}

func makeNodeIn(t testing.TB, cp *lab.ControlPlane) *node {
	t.Helper()
	n := &node{ControlPlane: cp, t: t, name: fmt.Sprintf("node-%d", nodes.Add(1)), stateDir: filepath.Join(t.TempDir(), "state"), socket: "/nonexistent"}
	n.lockNamespace = metav1.NamespaceSystem
	n.credential = n.CA.Client(t, "system:node:"+n.name, "system:nodes", mayDelete)
	n.kubeconfig = lab.WriteKubeconfig(t, n.Server, n.CA.Cert, n.credential)
	_, err := n.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.name}}, metav1.CreateOptions{})
	require.NoError(t, err)
	n.register()
	n.playKubelet()
	return n
}

func thisBoot(t testing.TB) string {
	return strings.TrimSpace(lab.ReadFile(t, "/proc/sys/kernel/random/boot_id").Text)
}

func (n *node) register() {
	n.t.Helper()
	_, err := n.CoreV1().Nodes().Create(n.t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.name},
		// The API server tracks who sets which field only on an object that was made with some.
		Spec: corev1.NodeSpec{ProviderID: "lab://" + n.name},
		Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{BootID: thisBoot(n.t)},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	require.NoError(n.t, err)
}

func (n *node) delete() {
	n.t.Helper()
	require.NoError(n.t, n.CoreV1().Nodes().Delete(n.t.Context(), n.name, metav1.DeleteOptions{}))
}

// object returns the Node, or nil if there is none.
func (n *node) object() *corev1.Node {
	n.t.Helper()
	object, err := n.CoreV1().Nodes().Get(n.t.Context(), n.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(n.t, err)
	return object
}

func (n *node) cordoned() bool { return n.object().Spec.Unschedulable }

// patch changes the Node as an administrator, or with "status" as kubelet.
func (n *node) patch(patch string, subresource ...string) {
	n.t.Helper()
	_, err := n.CoreV1().Nodes().Patch(n.t.Context(), n.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	require.NoError(n.t, err)
}

func (n *node) setCordon(on bool) { n.patch(fmt.Sprintf(`{"spec": {"unschedulable": %t}}`, on)) }

// args puts the node's own flags between a command and the given flags, which thus win.
func (n *node) args(command string, flags ...string) []string {
	own := []string{"--kubeconfig", n.kubeconfig, "--node", n.name, "--state-dir", n.stateDir}
	if slices.Contains([]string{"scuttle", "clear-pods", "node record"}, command) {
		own = append(own, "--cri-socket", n.socket)
	}
	return slices.Concat(strings.Fields(command), own, flags)
}

func (n *node) run(command string, flags ...string) lab.Result {
	n.t.Helper()
	return lab.Run(n.t, "env", slices.Concat(n.env, []string{lab.Tool(n.t, "slipway")}, n.args(command, flags...))...)
}

// expect runs a command that must exit with a code, and returns all that it printed.
func (n *node) expect(code int, command string, flags ...string) string {
	n.t.Helper()
	result := n.run(command, flags...)
	require.Equal(n.t, code, result.Code, "slipway %s %v:\n%s%s", command, flags, result.Stdout, result.Stderr)
	return result.Stdout + result.Stderr
}

func (n *node) json(command string, flags ...string) (result map[string]any) {
	n.t.Helper()
	out := n.run(command, append(flags, "--output", "json")...)
	require.NoError(n.t, json.Unmarshal([]byte(out.Stdout), &result), out.Stderr)
	return result
}

func (n *node) command(command string, flags ...string) *exec.Cmd {
	cmd := exec.Command(lab.Tool(n.t, "slipway"), n.args(command, flags...)...)
	cmd.Env = append(os.Environ(), n.env...)
	return cmd
}

func (n *node) start(command string, flags ...string) *lab.Process {
	n.t.Helper()
	return lab.Start(n.t, n.command(command, flags...))
}

// startBlocked starts a command, and waits until a budget holds up its drain.
func (n *node) startBlocked(command string, flags ...string) *lab.Process {
	n.t.Helper()
	process := n.start(command, flags...)
	process.WaitForLog(n.t, "is blocked")
	return process
}

// settings gives the node's commands a file of flags, and returns its path.
func (n *node) settings(text string) string {
	path := lab.WriteFile(n.t, filepath.Join(n.t.TempDir(), "flags.json"), []byte(text))
	n.env = append(slices.Clone(n.env), "SLIPWAY_FLAGS="+path)
	return path
}

// daemon starts the daemon, and waits until it has recorded the Node.
func (n *node) daemon(flags ...string) *lab.Process {
	n.t.Helper()
	daemon := n.start("scuttle", flags...)
	daemon.WaitForLog(n.t, "Recorded Node")
	return daemon
}

func (n *node) until(what string, done func() bool) {
	n.t.Helper()
	lab.Eventually(n.t, 2*time.Minute, what, done)
}

func (n *node) untilStatusSays(text string) {
	n.t.Helper()
	n.until("the status to say "+text, func() bool { return strings.Contains(n.run("status").Stdout, text) })
}

func (n *node) untilClosed(what string, channel <-chan struct{}) {
	n.t.Helper()
	select {
	case <-channel:
	case <-time.After(2 * time.Minute):
		n.t.Fatal("waited in vain for " + what)
	}
}

// suspend stops a process while it is not writing the state. One that is would hold up every other command.
func (n *node) suspend(process *lab.Process) {
	lab.MustRun(n.t, "flock", filepath.Join(n.stateDir, "lock"), "sh", "-c", lab.SuspendCommand(fmt.Sprint(process.Cmd.Process.Pid)))
}
