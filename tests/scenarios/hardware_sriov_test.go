package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

const (
	sriovHost    = "hardware-sriov"
	sriovDevice  = "0000:01:00.0" // An NVMe controller with up to four functions.
	spareNIC     = "0000:00:11.0" // eth1
	kubeletStart = `Started kubelet\.service`
)

// sriovMachine has an IOMMU, two NUMA nodes, and 1Gi pages for which neither node has room.
var sriovMachine = strings.Fields(`-cpu Westmere,+pdpe1gb -device intel-iommu
	-object memory-backend-ram,id=m0,size=1G -numa node,memdev=m0 -object memory-backend-ram,id=m1,size=1G -numa node,memdev=m1
	-device pcie-root-port,id=slot1,slot=1,addr=0x10 -device nvme-subsys,id=disks
	-device nvme,bus=slot1,serial=lab,subsys=disks,sriov_max_vfs=4,sriov_vq_flexible=8,sriov_vi_flexible=4,max_ioqpairs=12,msix_qsize=8
	-device virtio-net-pci,addr=0x11,romfile=`)

func TestHardwareSRIOVRebootsOnceAndBindsFunctions(t *testing.T) {
	l := lab.New(t)
	arguments := []string{"", entryArguments(t, sriovHost)}
	l.Boot(t, sriovHost, lab.GuestOptions{QEMU: sriovMachine, KernelArgs: func(boot int) string { return arguments[min(boot, 1)] }})
	l.Node.Until(t, "grep intel_iommu=on /proc/cmdline")
	node := l.WaitForReady(t)

	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }
	devices := func(t *testing.T, text string) string { return redeclared(t, sriovHost, `"devices": {`+text+`}`) }
	functions := func(t *testing.T, count int, vfio string) string {
		return devices(t, fmt.Sprintf(`"eth1": {"vfio": true}, %q: {"functions": %d, "vfioFunctions": [%s]}`, sriovDevice, count, vfio))
	}
	drivers := func(t *testing.T, pattern string) string {
		return l.Node.Run(t, "cd /sys/bus/pci/devices; for d in "+pattern+"; do basename $(readlink $d/driver || echo none); done | xargs")
	}

	step("there was one reboot, and no kubelet before it", func(t *testing.T) {
		require.Equal(t, "2", countBoots(t, l.Node))
		before := l.Node.Journal(t, -1)
		before.RequireNone(t, kubeletStart)
		before.From(t, "lacks the required arguments intel_iommu=on iommu=pt: rebooting once")
		require.Empty(t, l.Node.Run(t, "journalctl --boot=-1 --quiet --identifier=kubelet"))
		l.Node.Journal(t, 0).RequireOrder(t, `Started slipway-prepare\.service`, kubeletStart)
	})

	step("the pages and devices are as declared", func(t *testing.T) {
		require.Equal(t, "32Mi", hugepagesOf(node))
		require.Equal(t, "4\n12", l.Node.Run(t, "cat /sys/devices/system/node/node*/hugepages/hugepages-2048kB/nr_hugepages"))
		require.Equal(t, "vfio-pci vfio-pci vfio-pci", drivers(t, sriovDevice+"/virtfn* "+spareNIC))
		require.Equal(t, "the hardware is as declared", l.Node.Run(t, "slipway prepare"), "eth1 is known although it has gone")
	})

	step("what does not fit the machine is refused", func(t *testing.T) {
		for declaration, refusal := range map[string]string{
			functions(t, 5, ""):                                                       "5 functions are declared for 0000:01:00.0, but it has at most 4",
			devices(t, `"0000:3b:00.0": {"vfio": true}`):                              "no PCI device 0000:3b:00.0",
			redeclared(t, sriovHost, `"hugepages": {"2Mi": {"perNode": {"2": 1}}}`):   "no NUMA node 2",
			redeclared(t, sriovHost, `"hugepages": {"2Mi": {"perNode": {"1": 600}}}`): "take 1200 MiB, but NUMA node 1 has only",
			redeclared(t, sriovHost, `"cpus": {"isolated": "60-63"}`):                 "CPUs 60-63 are declared",
		} {
			requirePrepare(t, l.Node, declaration, "", 2, refusal)
		}
	})

	step("the node's own network card and disk are refused", func(t *testing.T) {
		requirePrepare(t, l.Node, devices(t, `"eth0": {"vfio": true}`), "", 1, "left alone, because eth0 carries the")
		disk := l.Node.Run(t, "basename $(realpath /sys/block/vda/device/..)")
		requirePrepare(t, l.Node, devices(t, `"`+disk+`": {"vfio": true}`), "", 1, "it has the disk vda .*busy")
		require.Equal(t, "vfio-pci vfio-pci vfio-pci", drivers(t, sriovDevice+"/virtfn* "+spareNIC), "a refusal undoes nothing")
	})

	step("a function that is in use is not destroyed", func(t *testing.T) {
		// The unit itself must be able to see another user's process.
		l.Node.Run(t, "systemd-run --unit=user --service-type=exec --uid=nobody -p StandardInput=file:/dev/vfio/"+
			"$(basename $(readlink /sys/bus/pci/devices/"+sriovDevice+"/virtfn1/iommu_group)) sleep 1000")
		l.Node.Install(t, lab.Files{hardwareConfig: {Text: functions(t, 3, "0,1,2")}})
		l.Node.Run(t, "! systemctl restart slipway-prepare")
		l.Node.Journal(t, 0).From(t, `function 1 is in use: process \d+ \(sleep\) has /dev/vfio/\d+ open`)
		require.Equal(t, "vfio-pci vfio-pci", drivers(t, sriovDevice+"/virtfn*"))
		require.Equal(t, "active", l.Node.Run(t, "systemctl is-active kubelet"))

		l.Node.Run(t, "systemctl stop user")
		require.Contains(t, l.Node.Run(t, "slipway prepare --dry-run"), "would set the functions of 0000:01:00.0 from 2 to 3")
		require.Equal(t, "vfio-pci vfio-pci", drivers(t, sriovDevice+"/virtfn*"))
		l.Node.Run(t, "systemctl restart slipway-prepare")
		require.Equal(t, "vfio-pci vfio-pci vfio-pci", drivers(t, sriovDevice+"/virtfn*"))
	})

	step("what is no longer declared is undone", func(t *testing.T) {
		l.Node.Run(t, "systemctl stop kubelet") // It would only take the emulated CPU.
		requirePrepare(t, l.Node, devices(t, ""), "", 0, "give "+spareNIC+" back to the kernel")
		require.Equal(t, "virtio-pci", drivers(t, spareNIC))
		require.Equal(t, "0", l.Node.Run(t, "cat /sys/bus/pci/devices/"+sriovDevice+"/sriov_numvfs"))
	})

	step("every way of using an interface protects it", func(t *testing.T) {
		spare := devices(t, `"`+spareNIC+`": {"vfio": true}`)
		l.Node.Run(t, "ip link set eth1 up && ip netns add pod")
		for _, use := range []struct{ begin, end, refusal string }{
			{"ip route add 198.51.100.0/24 table 7 nexthop dev eth0 nexthop dev eth1", "ip route flush table 7", "eth1 carries the route to 198.51.100.0/24"},
			{"ip -6 route add 2001:db8::/64 dev eth1", "ip -6 route del 2001:db8::/64", "eth1 carries the route to 2001:db8::/64"},
			{"ip link add br7 up type bridge && ip link set eth1 master br7 && ip address add 203.0.113.1/24 dev br7", "ip link del br7", "br7 carries"},
			{"ip link set eth1 netns pod", "ip -n pod link set eth1 netns 1 up", "another network namespace"},
		} {
			l.Node.Run(t, use.begin)
			requirePrepare(t, l.Node, spare, "", 1, use.refusal)
			l.Node.Run(t, use.end)
		}
		requirePrepare(t, l.Node, spare, "", 0, "bind "+spareNIC+" to vfio-pci")
	})

	step("a mount that has gone is made again", func(t *testing.T) {
		l.Node.Run(t, "umount /dev/hugepages2Mi")
		requirePrepare(t, l.Node, devices(t, ""), "", 0, "done: mount /dev/hugepages2Mi")
	})

	step("a shortfall gives the numbers", func(t *testing.T) {
		requirePrepare(t, l.Node, redeclared(t, sriovHost, `"devices": {}, "hugepages": {"1Gi": {"count": 1}}`), "", 1, "the kernel gave 0 of 1 hugepages of 1Gi")
	})
}

// https://github.com/k8snetworkplumbingwg/sriov-network-operator/pull/976
func TestHardwareArgumentThatNeverAppearsEndsInAFailedUnit(t *testing.T) {
	l := lab.New(t)
	l.Boot(t, sriovHost, lab.GuestOptions{QEMU: sriovMachine, Files: lab.Files{hardwareEntry: {Text: "options iommu=pt\n"}}})
	requireHeldBack := func(boots, reason string) {
		t.Helper()
		l.Node.Until(t, "journalctl --boot --unit=kubelet | grep 'kubelet is held back' && systemctl is-system-running --wait | grep degraded")
		require.Equal(t, "failed\ninactive", l.Node.Run(t, "systemctl show --value -p ActiveState slipway-prepare kubelet | grep ."))
		require.Regexp(t, "lacks the required arguments intel_iommu=on iommu=pt, and "+reason, l.Node.Run(t, "systemctl status --full slipway-prepare || true"))
		require.Equal(t, boots, countBoots(t, l.Node))
		l.Node.Journal(t, 0).RequireNone(t, kubeletStart)
	}
	requireHeldBack("1", "the next boot entry lacks intel_iommu=on too")

	// The entry now has the argument, but the guest's kernel never gets it.
	l.Node.Install(t, lab.Files{hardwareEntry: lab.Rendered(t, sriovHost)[hardwareEntry]})
	declaration := redeclared(t, sriovHost, "")
	requirePrepare(t, l.Node, declaration, "--state-dir=/run/volatile", 1, "could not be remembered in /run/volatile")
	l.Node.Run(t, "systemctl stop scuttle") // It would record this Node, and that forbids a reboot for good.
	reimaged := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: lab.NodeName}}
	reimaged.Status.NodeInfo.BootID = "before the disk was replaced"
	_, err := l.CoreV1().Nodes().Create(t.Context(), reimaged, metav1.CreateOptions{})
	require.NoError(t, err)
	requirePrepare(t, l.Node, declaration, "", 1, "the cluster has Node worker-1")
	l.Kubectl(t, "delete", "node", lab.NodeName)

	require.Equal(t, "would reboot once, for intel_iommu=on iommu=pt", l.Node.Run(t, "slipway prepare --dry-run"))
	l.Node.Reboot(t, "systemctl start kubelet")
	requireHeldBack("2", "one reboot did not bring them")
	l.Node.Run(t, "systemctl start kubelet")
	requireHeldBack("2", "one reboot did not bring them")

	l.Node.Journal(t, -1).RequireNone(t, kubeletStart)
	nodes, err := l.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, nodes.Items)
}
