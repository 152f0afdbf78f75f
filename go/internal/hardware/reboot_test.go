package hardware

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func requiring(arguments string) string {
	return somePages + `, allowReboot: true, kernelArguments: {required: [` + arguments + `]}`
}

func TestEachWantedStateGetsOneReboot(t *testing.T) {
	f := newFixture(t)
	for i, step := range []struct {
		arguments, want string
		reboots         int
	}{
		{"iommu=pt", "rebooting once", 1},
		{`iommu="pt", iommu=pt`, "there will be no second", 1},
		{"iommu=pt, pci=realloc", "rebooting once", 2},
		{"pci=realloc, iommu=pt", "there will be no second", 2},
		{"iommu=pt", "there will be no second", 2},
	} {
		f.boot = fmt.Sprint(i)
		require.ErrorContains(t, f.prepare(requiring(step.arguments)), step.want)
		require.ErrorContains(t, f.gate(requiring(step.arguments)), "kubelet is held back")
		require.Equal(t, step.reboots, f.reboots)
	}
	require.Zero(t, f.writes)
}

func TestEveryDoubtPreventsTheReboot(t *testing.T) {
	for want, doubt := range map[string]func(*fixture){
		"kubelet has run": func(f *fixture) {
			require.NoError(t, f.gate(""))
			f.boot = "second"
		},
		"it was Node n":                func(f *fixture) { f.put(`{"version": 1, "node": {"name": "n", "uid": "1"}}`, "state/state.json") },
		"state.json: it is damaged":    func(f *fixture) { f.put("{", "state/state.json") },
		"kubelet has made":             func(f *fixture) { f.put("", "var/lib/kubernetes/pods/1") },
		"its format is 2":              func(f *fixture) { f.put(`{"version": 2}`, "state/hardware.json") },
		"cannot use the state file":    func(f *fixture) { f.put("", "state/hardware.json") },
		"cannot use the state dir":     func(f *fixture) { f.put("", "state") },
		"put it on a disk":             func(f *fixture) { f.volatile = true },
		"next boot entry lacks iommu":  func(f *fixture) { f.put("options iommu=pt iommu=nopt", "boot/loader/entries/nixos.conf") },
		"next boot entry is unknown":   func(f *fixture) { f.put("default other", "boot/loader/loader.conf") },
		"is the one that is running, ": func(f *fixture) { f.put("init=/nix/store/new/init", "proc/cmdline") },
	} {
		f := newFixture(t)
		doubt(f)
		err := f.prepare(requiring("iommu=pt"))
		require.ErrorContains(t, err, "lacks the required arguments iommu=pt")
		require.ErrorContains(t, err, want)
		require.Zero(t, f.reboots, want)
	}
}

func TestKernelModeNeverReboots(t *testing.T) {
	f := newFixture(t)
	require.ErrorContains(t, f.prepare(`kernelArguments: {required: [iommu=pt]}`), "may not reboot")
	require.Zero(t, f.reboots)
}

func TestTheFirstDeployToARunningKubeletNeitherRebootsNorStopsIt(t *testing.T) {
	f := newFixture(t)
	f.kubelet = unitStatus{hasRun: true} // The deploy has stopped it, to add the gate.
	require.NoError(t, f.prepare(requiring("iommu=pt")))
	require.NoError(t, f.gate(requiring("iommu=pt")))
	require.Equal(t, "10 hugepages of 2Mi", f.capacity())
	require.Zero(t, f.reboots+f.restarts)
}
