package hardware

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
)

// wantedDevice is a declared device that has been found.
type wantedDevice struct {
	Device
	Address string `json:"address"`
}

// findDevices returns the declared devices by name.
func (p *plan) findDevices() map[string]wantedDevice {
	found, names := map[string]wantedDevice{}, map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(p.config.Devices)) {
		device := p.config.Devices[name]
		// An interface is gone once vfio-pci has its device.
		address := cmp.Or(p.address(name), p.address(p.before.Devices[name].Address))
		switch total := p.number(pciDevices, address, "sriov_totalvfs"); {
		case address == "":
			p.absent = append(p.absent, name)
			p.add(Invalid, "take its name from `lspci -D` or `ip link`", "this machine has no PCI device %s", name)
		case names[address] != "":
			p.add(Invalid, "declare it once", "%s and %s are the same device", names[address], name)
		case device.Functions != nil && *device.Functions > total:
			p.add(Invalid, "declare fewer, or enable SR-IOV in the firmware", "%d functions are declared for %s, but it has at most %d", *device.Functions, name, total)
		default:
			found[name], names[address] = wantedDevice{device, address}, name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		if parent := names[p.link(pciDevices, found[name].Address, "physfn")]; parent != "" {
			p.add(Invalid, "choose it with that device's vfioFunctions", "%s is a function of %s", name, parent)
		}
	}
	return found
}

func (p *plan) planDevices() {
	p.after.Devices = p.findDevices()
	earlier := map[string]Device{}
	for _, device := range p.before.Devices {
		earlier[device.Address] = device.Device
	}
	for _, name := range slices.Sorted(maps.Keys(p.after.Devices)) {
		device := p.after.Devices[name]
		if name != device.Address {
			name = fmt.Sprintf("%s (%s)", name, device.Address)
		}
		p.planDevice(name, device, earlier[device.Address])
		delete(earlier, device.Address)
	}
	// What an earlier declaration of this boot made is undone, and nothing else.
	for _, address := range slices.Sorted(maps.Keys(earlier)) {
		undone := Device{SharedWithHost: earlier[address].SharedWithHost}
		if earlier[address].Functions != nil {
			undone.Functions = new(0)
		}
		p.planDevice(address, wantedDevice{undone, address}, earlier[address])
	}
}

func (p *plan) planDevice(name string, device wantedDevice, earlier Device) {
	if (device.VFIO || len(device.VFIOFunctions) > 0) && !p.canUseVFIO(name, device.Address) {
		return
	}
	if device.VFIO || earlier.VFIO {
		p.planDriver(name, device.Address, device.VFIO)
	}
	if device.Functions == nil {
		return
	}
	functions, want := p.functions(device.Address), *device.Functions
	if len(functions) == want {
		for index, function := range functions {
			name, vfio := fmt.Sprintf("function %d of %s", index, name), slices.Contains(device.VFIOFunctions, index)
			if vfio || slices.Contains(earlier.VFIOFunctions, index) {
				p.planDriver(name, function, vfio)
			}
			if !vfio {
				p.planRepair(name, function)
			}
		}
		return
	}
	if use := p.routeUse(device.Address); use != "" && !device.SharedWithHost {
		p.add(Refused, "choose another device, or set sharedWithHost if the node can bear a reset of the link", "%s is left alone, because %s", name, use)
		return
	}
	if !p.functionsAreIdle(name, device.Address) {
		return
	}
	action := fmt.Sprintf("set the functions of %s from %d to %d", name, len(functions), want)
	if len(device.VFIOFunctions) > 0 {
		action += fmt.Sprintf(", and bind %v to vfio-pci", device.VFIOFunctions)
	}
	p.change(fmt.Sprintf("%s has %d functions, not %d", name, len(functions), want), action,
		func(ctx context.Context) error {
			if err := p.setFunctions(device.Address, want, device.VFIOFunctions); err != nil {
				return err
			}
			return p.repair(ctx, p.functions(device.Address)...)
		})
}

func (p *plan) functionsAreIdle(name, address string) bool {
	for index, function := range p.functions(address) {
		if use := p.use(function); use != "" {
			p.add(Refused, "drain the node and run `slipway prepare`, or reboot",
				"the functions of %s would be destroyed, but function %d is in use: %s", name, index, use)
			return false
		}
	}
	return true
}

func (p *plan) canUseVFIO(name, address string) bool {
	switch hasIOMMU := p.link(pciDevices, address, "iommu_group") != ""; {
	case !hasIOMMU && len(p.missing) > 0:
		p.add(Missing, "it follows the kernel arguments", "%s waits for the IOMMU", name)
	case !hasIOMMU:
		p.add(Refused, "enable VT-d or AMD-Vi in the firmware, and check iommuParams", "%s is behind no IOMMU, which vfio-pci needs", name)
	case !p.exists(pciBus, "drivers", vfioDriver):
		p.add(Refused, "run `modprobe vfio-pci`", "%s needs vfio-pci, which is not loaded", name)
	default:
		return true
	}
	return false
}

func (p *plan) planDriver(name, address string, vfio bool) {
	driver := p.driver(address)
	if vfio {
		p.checkGroup(name, address)
	}
	if (driver == vfioDriver) == vfio {
		return
	}
	if use := p.use(address); use != "" {
		p.add(Refused, "choose another device, or end that use first", "%s is left alone, because %s", name, use)
		return
	}
	switch {
	case !p.functionsAreIdle(name, address):
	case vfio:
		p.change(fmt.Sprintf("%s has the driver %s, not vfio-pci", name, cmp.Or(driver, "none")), "bind "+name+" to vfio-pci",
			func(context.Context) error {
				if len(p.functions(address)) > 0 { // vfio-pci takes no device that has functions.
					if err := p.setFunctions(address, 0, nil); err != nil {
						return err
					}
				}
				return p.bind(address)
			})
	default:
		p.change(name+" is still bound to vfio-pci", "give "+name+" back to the kernel", func(ctx context.Context) error {
			err := p.release(address)
			if err == nil {
				p.awaitInterfaces(ctx, []string{address}) // The changes are read back next.
			}
			return err
		})
	}
}

// checkGroup refuses a device that no process could open: that takes its whole IOMMU group.
func (p *plan) checkGroup(name, address string) {
	for _, other := range p.names("", pciDevices, address, "iommu_group/devices") {
		driver := p.driver(other)
		if other != address && !slices.Contains([]string{"", vfioDriver, "pci-stub", "pcieport"}, driver) && !p.goesToVFIO(other) {
			p.add(Refused, "bind that to vfio-pci too, or use another slot", "%s shares its IOMMU group with %s, which has the driver %s", name, other, driver)
		}
	}
}

func (p *plan) goesToVFIO(address string) bool {
	for _, device := range p.after.Devices {
		if (device.VFIO && device.Address == address) || slices.Contains(device.VFIOFunctions, slices.Index(p.functions(device.Address), address)) {
			return true
		}
	}
	return false
}
