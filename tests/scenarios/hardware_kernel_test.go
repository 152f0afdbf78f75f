package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// hugepagePod writes to a hugepage and reads it back. devmem does both through mmap, on whatever /dev/mem is.
func hugepagePod() *corev1.Pod {
	const script = `set -e; touch /pages/one; ln -s /pages/one /dev/mem; devmem 0 8 0x5A; [ $(devmem 0 8) = 0x5A ]; exec sleep 1000000`
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "mapper", Labels: map[string]string{"app": "mapper"}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: new(int64(1)),
			Containers: []corev1.Container{{
				Name: "mapper", Image: lab.Busybox, Command: []string{"sh", "-c", script},
				VolumeMounts: []corev1.VolumeMount{{Name: "pages", MountPath: "/pages"}},
				Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{
					"hugepages-2Mi": resource.MustParse("8Mi"), "memory": resource.MustParse("1Gi"),
				}},
			}},
			Volumes: []corev1.Volume{{Name: "pages", VolumeSource: corev1.VolumeSource{
				EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumHugePages},
			}}},
		},
	}
}

// requireSameBootAndPod requires that neither the Node nor hugepagePod has started again.
func requireSameBootAndPod(t *testing.T, l *lab.Lab, joined *corev1.Node, mapper corev1.Pod) {
	t.Helper()
	node := l.WaitForReady(t)
	require.Equal(t, joined.UID, node.UID)
	require.Equal(t, joined.Status.NodeInfo.BootID, node.Status.NodeInfo.BootID)
	require.False(t, node.Spec.Unschedulable)
	now := l.WaitForPods(t, "app=mapper", 1)[0]
	require.Equal(t, mapper.UID, now.UID)
	require.Equal(t, mapper.Status.ContainerStatuses[0].ContainerID, now.Status.ContainerStatuses[0].ContainerID)
	require.Zero(t, now.Status.ContainerStatuses[0].RestartCount)
}

func TestHardwareKernelModeJoinsInOneBootAndTakesADeploy(t *testing.T) {
	const pool, deployed = "/sys/kernel/mm/hugepages/hugepages-2048kB/", "hardware-deployed"
	l := lab.New(t)
	nodes, err := l.CoreV1().Nodes().Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	arguments := []string{"", entryArguments(t, deployed)}
	l.Boot(t, "hardware-kernel", lab.GuestOptions{
		// The second CPU is there to be isolated. It stays offline, because emulating it is slow.
		QEMU: []string{"-smp", "2"}, KernelArgs: func(boot int) string { return "maxcpus=1 " + arguments[min(boot, 1)] },
	})
	joined := l.WaitForReady(t)
	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }
	waitForCapacity := func(t *testing.T, size string) {
		l.WaitForNode(t, "a holder of "+size, func(node *corev1.Node) bool { return hugepagesOf(node) == size })
	}

	step("the first registration has the hugepages", func(t *testing.T) {
		first := <-nodes.ResultChan()
		nodes.Stop()
		require.EqualValues(t, "ADDED", first.Type)
		require.Equal(t, "32Mi", hugepagesOf(first.Object.(*corev1.Node)))
		require.Equal(t, "0", joined.Status.Allocatable.Cpu().String(), "the one online CPU is reserved")
		require.Equal(t, "1", countBoots(t, l.Node))
		require.Contains(t, l.Node.Run(t, "findmnt /dev/hugepages2Mi"), "pagesize=2M")
		require.Regexp(t, `^pending: .*isolcpus=managed_irq,domain,1 nohz_full=1 rcu_nocbs=1`, l.Node.Run(t, "slipway prepare"))
	})

	var mapper corev1.Pod
	step("a pod maps one", func(t *testing.T) {
		_, err := l.CoreV1().Pods("default").Create(t.Context(), hugepagePod(), metav1.CreateOptions{})
		require.NoError(t, err)
		l.Node.Until(t, "grep -x 15 "+pool+"free_hugepages")
		mapper = l.WaitForPods(t, "app=mapper", 1)[0]
	})

	step("a deploy brings more hugepages and a required argument", func(t *testing.T) {
		// switch-to-configuration stops a changed unit, activates, reloads, and starts the targets.
		l.Node.Run(t, "systemctl stop slipway-prepare")
		l.Node.Install(t, lab.Rendered(t, deployed))
		l.Node.Run(t, "systemctl daemon-reload && systemctl restart systemd-modules-load && systemctl start multi-user.target slipway-prepare")
		waitForCapacity(t, "96Mi")
		l.Node.Journal(t, 0).From(t, `pending: the running kernel lacks the required arguments intel_iommu=on iommu=pt`)
	})

	step("a declaration that does not fit stops a deploy before it begins", func(t *testing.T) {
		const checked = "/nix/store/hash-etc-slipway-hardware.json"
		l.Node.Install(t, lab.Files{checked: {Text: redeclared(t, deployed, `"hugepages": {"2Mi": {"count": 9999}}`)}})
		_, err := l.Node.Try("sh -e /etc/pre-switch-check system switch")
		require.ErrorContains(t, err, "the hugepages take 19998 MiB")
		l.Node.Run(t, "sh -e /etc/pre-switch-check system boot")
		l.Node.Run(t, "cp "+hardwareConfig+" "+checked+" && sh -e /etc/pre-switch-check system switch")
	})

	step("a change that kubelet would kill a pod for is refused", func(t *testing.T) {
		for count, refusal := range map[string]string{
			"0":   "0 hugepages of 2Mi are declared, but 1 are in use",
			"2":   "pods request 8 MiB of hugepages-2Mi, but only 4 MiB would be left",
			"500": `pods request 1024 MiB of memory, but only \d+ MiB would be left`,
		} {
			requirePrepare(t, l.Node, redeclared(t, deployed, `"hugepages": {"2Mi": {"count": `+count+`}}`), "", 1, refusal)
		}
		require.Equal(t, "48", l.Node.Run(t, "cat "+pool+"nr_hugepages"))
	})

	// https://github.com/kubernetes/kubernetes/issues/111757
	step("pages that were allocated after kubelet started reach the Node", func(t *testing.T) {
		l.Node.Run(t, "echo 50 > "+pool+"nr_hugepages")
		requirePrepare(t, l.Node, redeclared(t, deployed, `"hugepages": {"2Mi": {"count": 50}}`), "", 0, "^done: restart kubelet.service\n")
		waitForCapacity(t, "100Mi")
	})

	step("nothing was rebooted or evicted", func(t *testing.T) {
		requireSameBootAndPod(t, l, joined, mapper)
	})

	step("the operator's reboot restores the pages, and ends what was pending", func(t *testing.T) {
		l.Node.Reboot(t, "systemctl reboot")
		l.Node.Until(t, "systemctl is-active slipway-prepare")
		require.Equal(t, "48", l.Node.Run(t, "cat "+pool+"nr_hugepages"))
		require.Equal(t, "1\n1", l.Node.Run(t, "cd /sys/devices/system/cpu && cat isolated nohz_full"))
		require.Equal(t, "the hardware is as declared", l.Node.Run(t, "slipway prepare"))
	})
}
