package hardware

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	pciBus     = "sys/bus/pci"
	pciDevices = pciBus + "/devices"
	vfioDriver = "vfio-pci"
)

func (m machine) driver(address string) string { return m.link(pciDevices, address, "driver") }

// address returns the PCI address that a declared name stands for, or "" if there is no such device.
func (m machine) address(name string) string {
	address := strings.ToLower(name)
	if !pciAddress.MatchString(address) {
		device, _ := filepath.EvalSymlinks(m.path(netClass, name, "device"))
		if strings.HasPrefix(filepath.Base(device), "virtio") {
			device = filepath.Dir(device)
		}
		address = filepath.Base(device)
	} else if strings.Count(address, ":") == 1 {
		address = "0000:" + address
	}
	if !pciAddress.MatchString(address) || !m.exists(pciDevices, address) {
		return ""
	}
	return address
}

// functions returns the addresses of a device's virtual functions, in order.
func (m machine) functions(address string) []string {
	var functions []string
	for {
		function := m.link(pciDevices, address, fmt.Sprint("virtfn", len(functions)))
		if function == "" {
			return functions
		}
		functions = append(functions, function)
	}
}

// setFunctions replaces a device's virtual functions, and binds those whose index is listed to vfio-pci.
func (m machine) setFunctions(address string, count int, vfio []int) error {
	// The kernel changes the number only by way of 0.
	if err := m.write("0", pciDevices, address, "sriov_numvfs"); err != nil {
		return fmt.Errorf("cannot remove the functions of %s: %w: see `dmesg`", address, err)
	}
	if count == 0 {
		return nil
	}
	// No driver of the kernel's may take, even briefly, a function that is meant for vfio-pci.
	if err := m.write("0", pciDevices, address, "sriov_drivers_autoprobe"); err != nil {
		return fmt.Errorf("cannot hold back the drivers of %s: %w: run as root", address, err)
	}
	err := m.write(strconv.Itoa(count), pciDevices, address, "sriov_numvfs")
	functions := m.functions(address)
	for index, function := range functions {
		if slices.Contains(vfio, index) {
			err = errors.Join(err, m.write(vfioDriver, pciDevices, function, "driver_override"))
		}
	}
	err = errors.Join(err, m.write("1", pciDevices, address, "sriov_drivers_autoprobe"))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the driver of %s (%s) cannot make functions: load one that supports SR-IOV", address, cmp.Or(m.driver(address), "none"))
	case err != nil:
		return fmt.Errorf("cannot make %d functions on %s: %w: enable SR-IOV in the firmware, and see `dmesg`", count, address, err)
	case len(functions) != count:
		return fmt.Errorf("%s made %d of %d functions: declare fewer, or see `dmesg`", address, len(functions), count)
	}
	for index, function := range functions {
		if slices.Contains(vfio, index) {
			err = errors.Join(err, m.bind(function))
		} else {
			err = errors.Join(err, m.write(function, pciBus, "drivers_probe"))
		}
	}
	return err
}

// bind gives a device to vfio-pci. If that will not have it, its own driver gets it back.
func (m machine) bind(address string) error {
	err := m.probe(address, vfioDriver)
	if err == nil && m.driver(address) != vfioDriver {
		err = errors.New("the driver did not take it")
	}
	if err != nil {
		return errors.Join(fmt.Errorf("cannot bind %s to vfio-pci: %w: see `dmesg`", address, err), m.release(address))
	}
	return nil
}

// release gives a device to whichever driver the kernel would choose.
func (m machine) release(address string) error {
	err := m.probe(address, "")
	if err == nil && m.driver(address) == vfioDriver {
		err = errors.New("vfio-pci took it again")
	}
	if err != nil {
		return fmt.Errorf("cannot give %s back to the kernel: %w: see `dmesg`, or reboot", address, err)
	}
	return nil
}

func (m machine) probe(address, override string) error {
	if err := m.write(override, pciDevices, address, "driver_override"); err != nil {
		return err
	}
	if m.driver(address) != "" {
		if err := m.write(address, pciDevices, address, "driver/unbind"); err != nil {
			return err
		}
	}
	return m.write(address, pciBus, "drivers_probe")
}
