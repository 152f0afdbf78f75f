package hardware

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"slipway/internal/host/retry"
)

const (
	networkClass  = "0x02"
	ethernetClass = "0x0200"
	// interfaceWait is how long a driver may take to make an interface. Some first ask the card's firmware.
	interfaceWait = 10 * time.Second
)

// userspaceDrivers give a function to a process, and so make no interface.
var userspaceDrivers = []string{"igb_uio", "pci-stub", "uio_pci_generic"}

// lack returns what a network card's function lacks of what a pod needs, or "".
func (m machine) lack(function string) string {
	driver, class := m.driver(function), m.text(pciDevices, function, "class")
	switch {
	case !strings.HasPrefix(class, networkClass):
	case driver == "":
		if m.text(pciDevices, function, "physfn/sriov_drivers_autoprobe") != "0" { // Otherwise none is meant to take it.
			return "driver"
		}
	case strings.Contains(driver, "vfio") || slices.Contains(userspaceDrivers, driver):
	case !strings.HasPrefix(class, ethernetClass) || m.exists(pciDevices, function, "infiniband"): // RDMA needs none.
	case !m.hasInterface(function):
		return "interface"
	}
	return ""
}

// hasInterface counts one that has moved to a pod: sysfs keeps its folder, and hides what is in it.
func (m machine) hasInterface(address string) bool {
	virtio, _ := filepath.Glob(m.path(pciDevices, address, "virtio*/net"))
	return len(virtio) > 0 || m.exists(pciDevices, address, "net")
}

// planRepair is for a function that is meant for the kernel's driver.
func (p *plan) planRepair(name, function string) {
	if lack := p.lack(function); lack != "" {
		p.change(fmt.Sprintf("%s has no %s", name, lack), "probe "+name+" again",
			func(ctx context.Context) error { return p.repair(ctx, function) })
	}
}

// repair probes functions once more, unless their drivers were only slow.
func (m machine) repair(ctx context.Context, functions ...string) error {
	lacking := m.awaitInterfaces(ctx, functions)
	for _, function := range lacking {
		if err := m.probe(function, ""); err != nil {
			return fmt.Errorf("cannot probe the function %s again: %w: see `dmesg`", function, err)
		}
	}
	if lacking = m.awaitInterfaces(ctx, lacking); len(lacking) > 0 {
		return fmt.Errorf("the function %s has no %s, even after it was probed again: see `dmesg`, and load its driver or list it in vfioFunctions",
			lacking[0], m.lack(lacking[0]))
	}
	return nil
}

// awaitInterfaces returns the functions that still lack something.
func (m machine) awaitInterfaces(ctx context.Context, functions []string) []string {
	waiting, cancel := context.WithTimeout(ctx, m.interfaceWait)
	defer cancel()
	for {
		lacking := slices.DeleteFunc(slices.Clone(functions), func(function string) bool { return m.lack(function) == "" })
		if len(lacking) == 0 || !retry.Sleep(waiting, pollInterval) {
			return lacking
		}
	}
}
