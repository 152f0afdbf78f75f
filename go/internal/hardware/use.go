package hardware

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	netClass   = "sys/class/net"
	vfioGroups = "/dev/vfio/"
)

// use says what depends on a PCI device, or "" if nothing does. What cannot be told counts as use.
func (p *plan) use(address string) string {
	if p.driver(address) == vfioDriver {
		return p.vfioUse(address)
	}
	return cmp.Or(p.routeUse(address), p.interfaceUse(address), p.diskUse(address))
}

// children lists the members of a class that belong to a PCI device.
func (m machine) children(class, address string) []string {
	var children []string
	for _, name := range m.names("", class) {
		if target, _ := os.Readlink(m.path(class, name)); strings.Contains(target, "/"+address+"/") {
			children = append(children, name)
		}
	}
	return children
}

// routeUse follows each interface up through the bonds, bridges and VLANs on top of it.
func (m machine) routeUse(address string) string {
	names := m.children(netClass, address)
	if len(names) == 0 {
		return ""
	}
	routes, err := m.routes()
	if err != nil {
		return fmt.Sprintf("the routes cannot be read (%v)", err)
	}
	for i := 0; i < len(names); i++ {
		if route := routes[m.number(netClass, names[i], "ifindex")]; route != "" {
			return names[i] + " carries " + route
		}
		names = append(names, m.names("upper_", netClass, names[i])...)
	}
	return ""
}

func (m machine) interfaceUse(address string) string {
	names := m.children(netClass, address)
	for _, name := range names {
		if uppers := m.names("upper_", netClass, name); len(uppers) > 0 {
			return fmt.Sprintf("%s is built on %s", uppers[0], name)
		}
	}
	if len(names) == 0 && m.hasInterface(address) {
		return "its interface is in another network namespace"
	}
	return ""
}

// nvmePath is one controller's hidden path to a disk that has another name.
var nvmePath = regexp.MustCompile(`^(nvme\d+)c\d+(n\d+)$`)

// diskUse relies on an exclusive open, which fails for a disk that is mounted, swap, or part of a volume.
func (m machine) diskUse(address string) string {
	for _, name := range m.children("sys/class/block", address) {
		name = nvmePath.ReplaceAllString(name, "$1$2")
		disk, err := os.OpenFile(m.path("dev", name), os.O_RDONLY|unix.O_EXCL|unix.O_NONBLOCK, 0)
		if err != nil {
			return fmt.Sprintf("it has the disk %s (%v)", name, err)
		}
		_ = disk.Close()
	}
	return ""
}

// vfioUse finds a process that has the device's group open. Unbinding would wait for it for ever.
func (p *plan) vfioUse(address string) string {
	group := vfioGroups + p.link(pciDevices, address, "iommu_group")
	if process := p.holders()[group]; process != "" {
		return fmt.Sprintf("process %s (%s) has %s open", process, p.text("proc", process, "comm"), group)
	}
	if p.number(pciDevices, address, "enable") > 0 {
		return "a process has it open"
	}
	return ""
}

// vfioHolders returns a process ID for each VFIO group that is open.
func (m machine) vfioHolders() map[string]string {
	holders := map[string]string{}
	descriptors, _ := filepath.Glob(m.path("proc/[0-9]*/fd/*"))
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, vfioGroups) {
			holders[target] = filepath.Base(filepath.Dir(filepath.Dir(descriptor)))
		}
	}
	return holders
}
