package hardware

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const card = "0000:3b:00.0"

// fixture is a sysfs tree, and as much of a kernel and a systemd as the faults need that the lab's guest
// cannot produce. tests/scenarios has the real ones.
type fixture struct {
	machine
	t    *testing.T
	boot string

	pageLimit     int  // Pages that the kernel finds. Each compaction adds one.
	functionLimit int  // Functions that the card makes.
	vfioRefuses   bool // vfio-pci takes no device.
	mutedProbes   int  // Probes after which a function has its driver, but no interface.
	volatile      bool
	kubelet       unitStatus

	writes, restarts, reboots int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, boot: "first", pageLimit: 1 << 20, functionLimit: 8}
	f.machine = machine{root: t.TempDir(), store: f.kernel, routes: func() (map[int]string, error) { return nil, nil }}
	for _, size := range []int64{2 << 20, 1 << 30} {
		f.put("0", pool{size, anyNode}.dir(), "nr_hugepages")
	}
	f.put("MemTotal: 8388608 kB\nMemAvailable: 4194304 kB", "proc/meminfo")
	f.put("init=/nix/store/old/init", "proc/cmdline")
	f.put("0-7", "sys/devices/system/cpu/present")
	f.put("default nixos.conf", "boot/loader/loader.conf")
	f.put("options init=/nix/store/new/init iommu=pt pci=realloc", "boot/loader/entries/nixos.conf")
	f.put("", pciBus, "drivers", vfioDriver, "bind")
	f.addDevice(card, "1", "ice")
	f.put("8", pciDevices, card, "sriov_totalvfs")
	return f
}

func (f *fixture) put(text string, parts ...string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.path(parts...)), 0o755))
	require.NoError(f.t, os.WriteFile(f.path(parts...), []byte(text+"\n"), 0o644))
}

func (f *fixture) symlink(target string, parts ...string) {
	require.NoError(f.t, os.Symlink(f.path(target), f.path(parts...)))
}

func (f *fixture) addDevice(address, group, driver string) {
	f.put("", pciDevices, address, "driver_override")
	f.put("0x020000", pciDevices, address, "class")
	f.put("", "sys/kernel/iommu_groups", group, "devices", address)
	f.symlink("sys/kernel/iommu_groups/"+group, pciDevices, address, "iommu_group")
	if driver != "" {
		f.symlink(driver, pciDevices, address, "driver")
	}
}

func (f *fixture) addInterface(address string) {
	name := "eth" + strings.NewReplacer(":", "", ".", "").Replace(address)
	f.put("", pciDevices, address, "net", name, "ifindex")
	require.NoError(f.t, os.MkdirAll(f.path(netClass), 0o755))
	require.NoError(f.t, os.RemoveAll(f.path(netClass, name)))
	f.symlink(filepath.Join(pciDevices, address, "net", name), netClass, name)
}

func (f *fixture) kernel(path, value string) error {
	f.writes++
	number, _ := strconv.Atoi(value)
	switch filepath.Base(path) {
	case "compact_memory":
		f.pageLimit++
	case "nr_hugepages":
		number = min(number, f.pageLimit)
		require.NoError(f.t, os.WriteFile(strings.Replace(path, "nr_", "free_", 1), fmt.Append(nil, number), 0o644))
		return os.WriteFile(path, fmt.Append(nil, number), 0o644)
	case "sriov_numvfs":
		for index, function := range f.functions(card) {
			require.NoError(f.t, os.RemoveAll(f.path(pciDevices, function)))
			require.NoError(f.t, os.Remove(f.path(pciDevices, card, fmt.Sprint("virtfn", index))))
		}
		for index := range min(number, f.functionLimit) {
			function := fmt.Sprint("0000:3b:01.", index)
			f.addDevice(function, fmt.Sprint(10+index), "")
			f.symlink(function, pciDevices, card, fmt.Sprint("virtfn", index))
		}
	case "unbind":
		return errors.Join(os.Remove(filepath.Dir(path)), os.RemoveAll(f.path(pciDevices, value, "net")))
	case "drivers_probe":
		if f.text(pciDevices, value, "driver_override") == "" {
			f.symlink("ice", pciDevices, value, "driver")
			if f.mutedProbes--; f.mutedProbes < 0 {
				f.addInterface(value)
			}
		} else if !f.vfioRefuses {
			f.symlink(vfioDriver, pciDevices, value, "driver")
		}
	default:
		return os.WriteFile(path, []byte(value), 0o644)
	}
	return nil
}

func (f *fixture) status(context.Context, string) (unitStatus, error) { return f.kubelet, nil }
func (f *fixture) restart(context.Context, string) error              { f.restarts++; return nil }
func (f *fixture) reboot(context.Context) error                       { f.reboots++; return nil }

// run takes a declaration's keys, but for those that are always the same.
func (f *fixture) run(declaration string) *run {
	f.put(`{version: 1, kubelet: {unit: kubelet.service}, bootLoader: {kind: systemd-boot, path: /boot}, `+declaration+`}`, "config")
	config, err := Load(f.path("config"))
	require.NoError(f.t, err)
	return &run{
		machine: f.machine, services: f, volatile: func(string) bool { return f.volatile },
		boot: f.boot, stateDir: f.path("state"), config: config,
	}
}

func (f *fixture) prepare(declaration string) error {
	_, err := f.run(declaration).prepare(f.t.Context(), Options{})
	return err
}

func (f *fixture) gate(declaration string) error { return f.run(declaration).gate(f.t.Context(), nil) }
