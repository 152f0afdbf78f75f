package scenarios

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// BenchmarkShutdownWithoutPods powers a node off with and without Slipway's units, under a real systemd.
func BenchmarkShutdownWithoutPods(b *testing.B) {
	l := lab.New(b)
	plain, worker := l.NewContainer(b, "plain"), l.NewContainer(b, "worker")
	const booted = "systemctl is-active multi-user.target containerd kubelet systemd-logind | grep -cx active | grep -x 4"
	powerOff := func(container *lab.Container, ready string) float64 {
		container.Boot(b, ready)
		time.Sleep(2 * time.Second) // The boot's last work is no part of the shutdown.
		return container.PowerOff(b).Seconds()
	}
	var without, with, added lab.Samples
	for round := 0; b.Loop(); round++ {
		_, err := l.CoreV1().Nodes().Create(b.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: lab.NodeName}}, metav1.CreateOptions{})
		require.NoError(b, err)
		without = append(without, powerOff(plain, booted))
		with = append(with, powerOff(worker, booted+" && slipway node check | grep ^present && systemd-inhibit --list | grep slipway"))
		added = append(added, with[round]-without[round])
		require.Regexp(b, `(?s)Clean, in .*cordon .*evict .*delete .*containers .*The Node was deleted`,
			lab.MustRun(b, "slipway", "report", "--state-dir", worker.StateDir()))
	}
	added.Report(b, "added-s")
	without.Report(b, "without-s")
}
