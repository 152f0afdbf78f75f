package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

func TestHardwareOnNixOS(t *testing.T) {
	if !lab.Attached() {
		t.Skip("the guest has no switch-to-configuration: tests/nix/vm runs this")
	}
	const pool = "/sys/kernel/mm/hugepages/hugepages-2048kB/"
	l := lab.New(t)
	nodes, err := l.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	l.Boot(t, "hugepages", lab.GuestOptions{})
	joined := l.WaitForReady(t)
	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }

	step("the first registration has the hugepages, and the boot its arguments", func(t *testing.T) {
		first := <-nodes.ResultChan()
		nodes.Stop()
		require.EqualValues(t, "ADDED", first.Type)
		assert.Equal(t, "32Mi", hugepagesOf(first.Object.(*corev1.Node)))
		assert.Equal(t, "1", joined.Status.Allocatable.Cpu().String(), "the other CPU is reserved")
		assert.Equal(t, "1", l.Node.Run(t, "cat /sys/devices/system/cpu/isolated"))
		assert.Contains(t, l.Node.Run(t, "findmnt /dev/hugepages2Mi"), "pagesize=2M")
		assert.Equal(t, "the hardware is as declared", l.Node.Run(t, "slipway prepare"))
	})

	var mapper corev1.Pod
	step("a pod maps one", func(t *testing.T) {
		_, err := l.CoreV1().Pods("default").Create(t.Context(), hugepagePod(), metav1.CreateOptions{})
		require.NoError(t, err)
		l.Node.Until(t, "grep -x 15 "+pool+"free_hugepages")
		mapper = l.WaitForPods(t, "app=mapper", 1)[0]
	})

	step("a deploy that does not fit changes nothing", func(t *testing.T) {
		before := l.Node.Run(t, "readlink /run/current-system")
		_, err := l.Node.Try("/run/booted-system/specialisation/hugepages-too-many/bin/switch-to-configuration test")
		assert.ErrorContains(t, err, "the hugepages take 19998 MiB")
		assert.Equal(t, before, l.Node.Run(t, "readlink /run/current-system"))
		assert.Equal(t, "16", l.Node.Run(t, "cat "+pool+"nr_hugepages"))
	})

	step("a deploy brings more hugepages, and leaves a required argument pending", func(t *testing.T) {
		l.Node.Switch(t, "hugepages-more")
		l.WaitForNode(t, "a holder of 96Mi", func(node *corev1.Node) bool { return hugepagesOf(node) == "96Mi" })
		l.Node.Journal(t, 0).From(t, `pending: the running kernel lacks the required arguments? iommu=pt`)
	})

	step("nothing was rebooted or evicted", func(t *testing.T) {
		requireSameBootAndPod(t, l, joined, mapper)
		assert.Equal(t, "1", countBoots(t, l.Node))
	})
}
