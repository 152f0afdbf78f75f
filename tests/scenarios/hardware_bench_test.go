package scenarios

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// BenchmarkHardwarePrepare runs the whole program on a machine that is as declared: two NUMA nodes, and 64
// functions on vfio-pci. That machine is a tree of files over /sys, in the lab's own mount namespace.
func BenchmarkHardwarePrepare(b *testing.B) {
	sys, dir := b.TempDir(), b.TempDir()
	put := func(path, text string) { lab.WriteFile(b, filepath.Join(sys, path), []byte(text)) }
	link := func(path, target string) { require.NoError(b, os.Symlink(target, filepath.Join(sys, path))) }
	device := func(address string, group int) string {
		path := "bus/pci/devices/" + address
		put(path+"/sriov_totalvfs", "64")
		put(fmt.Sprintf("kernel/iommu_groups/%d/devices/%s", group, address), "")
		link(path+"/iommu_group", fmt.Sprint("/sys/kernel/iommu_groups/", group))
		return path
	}
	put("devices/system/cpu/present", "0-63")
	put("bus/pci/drivers/vfio-pci/bind", "")
	put("kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "128")
	for _, node := range []string{"node0", "node1"} {
		put("devices/system/node/"+node+"/meminfo", "MemTotal: 16777216 kB")
		put("devices/system/node/"+node+"/hugepages/hugepages-2048kB/nr_hugepages", "64")
	}
	card, indexes := device("0000:3b:00.0", 64), ""
	for index := range 64 {
		address := fmt.Sprintf("0000:3b:%02x.%d", 1+index/8, index%8)
		link(device(address, index)+"/driver", "vfio-pci")
		link(fmt.Sprint(card, "/virtfn", index), address)
		indexes += fmt.Sprint(index, ",")
	}
	config := lab.WriteFile(b, filepath.Join(dir, "declared.json"), []byte(`{"version": 1, "cpus": {"reserved": "0-1", "isolated": "2-63"},
		"hugepages": {"2Mi": {"perNode": {"0": 64, "1": 64}}},
		"devices": {"0000:3b:00.0": {"functions": 64, "vfioFunctions": [`+indexes+`]}}}`))
	require.NoError(b, syscall.Mount(sys, "/sys", "", syscall.MS_BIND, ""))
	b.Cleanup(func() { require.NoError(b, syscall.Unmount("/sys", syscall.MNT_DETACH)) })

	cpuTime := func() float64 {
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage))
		return float64(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := cpuTime()
	for b.Loop() {
		require.Equal(b, "the hardware is as declared\n", lab.MustRun(b, "slipway", "prepare", "--config", config, "--state-dir", dir))
	}
	b.ReportMetric((cpuTime()-before)/float64(b.N), "cpu-ns/op") // Other work on the machine hardly moves this.
}
