package kernelargs

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestArgumentsAreComparedAsTheKernelReadsThem(t *testing.T) {
	for _, c := range []struct{ name, wanted, running, missing string }{
		{"absent", "intel_iommu=on iommu=pt", "quiet iommu=pt", "intel_iommu=on"},
		{"dashes in a name", "vfio-pci.ids=8086:1", "vfio_pci.ids=8086:1\r\n", ""},
		{"dashes in a value", "a=b-c", "a=b_c", "a=b-c"},
		{"a longer name", "iommu=on", "intel_iommu=on", "iommu=on"},
		{"quotes", `a="b c" d=e f`, `"a=b c" d="e" "f"`, ""},
		{"inside another's quotes", "iommu=pt", `a="b iommu=pt c"`, "iommu=pt"},
		{"init's arguments", "iommu=pt", "quiet -- iommu=pt", "iommu=pt"},
		{"the last repeat wins", "a=1 b=1", "a=2 a=1 b=1 b=2", "b=1"},
		{"options add up", "intel_iommu=on pci=realloc,noaer", "intel_iommu=sm_on,on intel_iommu=igfx_off pci=noaer pci=realloc=on", ""},
		{"an option is undone", "intel_iommu=on iommu=pt", "intel_iommu=on iommu=pt intel_iommu=off iommu=nopt", "intel_iommu=on iommu=pt"},
		{"consoles add up", "console=tty0", "console=tty0 console=ttyS0", ""},
		{"CPU lists", "isolcpus=2,4,6 nohz_full=2-3 rcu_nocbs=6-7", "isolcpus=domain,2-N:1/2 nohz-full=3,2 rcu_nocbs=7,6", ""},
		{"other CPUs", "rcu_nocbs=2-3", "rcu_nocbs=2-4", "rcu_nocbs=2-3"},
		{"isolation flags", "isolcpus=managed_irq,domain,2", "isolcpus=2", "isolcpus=managed_irq,domain,2"},
		{"the first isolation wins", "isolcpus=2 nohz_full=5", "isolcpus=2 isolcpus=3 nohz_full=2 nohz_full=5", "nohz_full=5"},
		{"pairs in either order", "hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=8", "hugepagesz=2048K hugepages=8 hugepagesz=1024m hugepages=2", ""},
		{"counts swapped", "hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=8", "hugepagesz=1G hugepages=8 hugepagesz=2M hugepages=2",
			"hugepagesz=1G hugepages=2 hugepagesz=2M hugepages=8"},
		{"a count before its size", "hugepagesz=1G hugepages=2", "hugepages=2 hugepagesz=1G", "hugepagesz=1G hugepages=2"},
		{"a count for the default size", "hugepagesz=1G hugepages=2", "hugepages=2 default_hugepagesz=1G", ""},
		{"the first count wins", "hugepagesz=2M hugepages=3", "hugepages=3 hugepagesz=2M hugepages=5 hugepagesz=2M hugepages=7", ""},
		{"the first default wins", "default_hugepagesz=1G", "default_hugepagesz=2M default_hugepagesz=1G", "default_hugepagesz=1G"},
		{"NUMA nodes in either order", "hugepagesz=2M hugepages=0:1,1:2", "hugepagesz=2M hugepages=1:2,0:1", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			require.Equal(t, c.missing, strings.Join(Read(c.running, 7).Lacks(Read(c.wanted, 7)), " "))
		})
	}
}

func TestOneWantedStateHasOneName(t *testing.T) {
	name := Read("intel_iommu=on isolcpus=2-3", 7).String()
	require.Equal(t, name, Read(`isolcpus=3,2 intel-iommu="on" intel_iommu=on`, 7).String())
	require.NotEqual(t, name, Read("intel_iommu=on isolcpus=2-4", 7).String())
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		`a="b c" "d=e" -- f`, "isolcpus=nohz,1-N:1/2 nohz_full=9", "intel_iommu=on,sm_off pci=realloc=on",
		"hugepages=1 default_hugepagesz=1G hugepagesz=2M hugepages=0:1,1:2", `"`, `="`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		settings := Read(line, 7)
		var words []string
		for _, argument := range Split(line) {
			require.NotContains(t, argument.Name, "-")
			words = append(words, argument.Text)
		}
		respaced := Read("\t"+strings.Join(words, " \n"), 7)
		require.Equal(t, settings.String(), respaced.String())
		require.Empty(t, Read("unrelated.option=1 "+line, 7).Lacks(settings))
		require.Equal(t, len(settings) == 0, len(Read("-- "+line, 7).Lacks(settings)) == 0)
	})
}
