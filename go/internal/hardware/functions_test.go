package hardware

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	twoFunctions = `devices: {"` + card + `": {functions: 2}}`
	second       = "0000:3b:01.1"
)

// k8snetworkplumbingwg/sriov-network-operator#233
func TestANewFunctionWithoutAnInterfaceIsProbedOnceMore(t *testing.T) {
	f := newFixture(t)
	f.mutedProbes = 2
	require.NoError(t, f.prepare(twoFunctions))
	assert.True(t, f.hasInterface(second))

	f = newFixture(t)
	f.mutedProbes = 100
	assert.ErrorContains(t, f.prepare(twoFunctions), "has no interface, even after it was probed again")
	assert.Equal(t, 96, f.mutedProbes, "each of the two is probed twice")
	assert.ErrorContains(t, f.gate(twoFunctions), "function 1 of "+card+" has no interface")
}

func TestAFunctionThatHasLostItsDriverGetsItBack(t *testing.T) {
	f := newFixture(t)
	require.NoError(t, f.prepare(twoFunctions))
	require.NoError(t, f.write(second, pciDevices, second, "driver/unbind"))
	assert.ErrorContains(t, f.gate(twoFunctions), "has no driver")
	require.NoError(t, f.prepare(twoFunctions))
	assert.NoError(t, f.gate(twoFunctions))
}

func TestAFunctionThatRightlyShowsNoInterfaceIsLeftAlone(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"it has moved to a pod": func(f *fixture) { require.NoError(t, os.Mkdir(f.path(pciDevices, second, "net"), 0o755)) },
		"it is a GPU's":         func(f *fixture) { f.put("0x030200", pciDevices, second, "class") },
		"it is InfiniBand's":    func(f *fixture) { f.put("0x020700", pciDevices, second, "class") },
		"its card probes none": func(f *fixture) {
			require.NoError(t, os.Remove(f.path(pciDevices, second, "driver")))
			f.symlink(pciDevices+"/"+card, pciDevices, second, "physfn")
			f.put("0", pciDevices, card, "sriov_drivers_autoprobe")
		},
		"a process drives it": func(f *fixture) {
			require.NoError(t, os.Remove(f.path(pciDevices, second, "driver")))
			f.symlink("uio_pci_generic", pciDevices, second, "driver")
		},
	} {
		f := newFixture(t)
		require.NoError(t, f.prepare(twoFunctions))
		require.NoError(t, os.RemoveAll(f.path(pciDevices, second, "net")))
		change(f)
		writes := f.writes
		assert.NoError(t, f.prepare(twoFunctions), name)
		assert.Equal(t, writes, f.writes, name)
	}
}
