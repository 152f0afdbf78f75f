package hardware

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// kernelRoutes asks netlink, since /proc/net/route shows only one table, and one hop of each route.
func kernelRoutes() (map[int]string, error) {
	dump, err := syscall.NetlinkRIB(unix.RTM_GETROUTE, unix.AF_UNSPEC)
	if err != nil {
		return nil, err
	}
	messages, err := syscall.ParseNetlinkMessage(dump)
	if err != nil {
		return nil, err
	}
	routes := map[int]string{}
	for _, message := range messages {
		if message.Header.Type != unix.RTM_NEWROUTE {
			continue
		}
		attributes, err := syscall.ParseNetlinkRouteAttr(&message)
		if err != nil {
			return nil, err
		}
		var address netip.Addr
		var interfaces []int
		for _, attribute := range attributes {
			switch value := attribute.Value; attribute.Attr.Type {
			case unix.RTA_DST:
				address, _ = netip.AddrFromSlice(value)
			case unix.RTA_OIF:
				interfaces = append(interfaces, int(binary.NativeEndian.Uint32(value)))
			case unix.RTA_MULTIPATH:
				for len(value) >= unix.SizeofRtNexthop {
					interfaces = append(interfaces, int(binary.NativeEndian.Uint32(value[4:])))
					value = value[min(len(value), max(unix.SizeofRtNexthop, int(binary.NativeEndian.Uint16(value)))):]
				}
			}
		}
		// Every interface that is up has these, used or not.
		if address.Is6() && (address.IsLinkLocalUnicast() || address.IsMulticast()) {
			continue
		}
		for _, index := range interfaces {
			if !address.IsValid() {
				routes[index] = "the default route"
			} else if routes[index] == "" {
				routes[index] = fmt.Sprintf("the route to %s/%d", address, message.Data[1])
			}
		}
	}
	return routes, nil
}
