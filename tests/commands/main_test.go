// Package commands runs the slipway program, with kubelet's credential, against a real API server and a
// real containerd. No kubelet runs here: kubelet_test.go does the little of its work that is needed.
package commands

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

var scratch string

func TestMain(m *testing.M) {
	lab.Main(func() int {
		var err error
		if scratch, err = os.MkdirTemp("", "slipway-commands"); err != nil {
			panic(err)
		}
		defer os.RemoveAll(scratch)
		for _, name := range []string{"KUBECONFIG", "HOSTNAME", "NOTIFY_SOCKET", "JOURNAL_STREAM", "NO_COLOR"} {
			_ = os.Unsetenv(name)
		}
		if signal.Ignored(syscall.SIGHUP) { // As under nohup. The programs would inherit that.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
		}
		return m.Run()
	})
}

// lasting makes what a test starts last until the program ends, and with it the lab's PID namespace.
type lasting struct{ testing.TB }

func (lasting) Cleanup(func()) {}

func (lasting) Context() context.Context { return context.Background() }

func (l lasting) TempDir() string {
	dir, err := os.MkdirTemp(scratch, "")
	require.NoError(l, err)
	return dir
}

var shared struct {
	sync.Once
	*lab.ControlPlane
}

// cluster returns the control plane that all tests share. Each has a Node and a namespace of its own.
func cluster(t testing.TB) *lab.ControlPlane {
	t.Helper()
	shared.Do(func() {
		lab.HideHost(t)
		cp := lab.StartControlPlane(lasting{t}, lab.ControlPlaneOptions{})
		cp.StartControllers(lasting{t}, "disruption,attachdetach,persistentvolume-binder")
		cp.Kubectl(t, "create", "clusterrole", "delete-node", "--verb=delete", "--resource=nodes")
		cp.Kubectl(t, "create", "clusterrolebinding", "delete-node", "--clusterrole=delete-node", "--group="+mayDelete)
		shared.ControlPlane = cp
	})
	require.NotNil(t, shared.ControlPlane, "the control plane did not start")
	return shared.ControlPlane
}
