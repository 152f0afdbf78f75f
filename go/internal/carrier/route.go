// Package carrier finds the units that carry this machine's traffic to an address.
package carrier

import (
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
)

// routeTo asks the kernel how it would send a packet with a firewall mark, policy routing included.
func routeTo(address netip.Addr, mark uint32) (netlink.Route, error) {
	routes, err := netlink.RouteGetWithOptions(address.AsSlice(), &netlink.RouteGetOptions{Oif: address.Zone(), Mark: mark})
	if err != nil {
		return netlink.Route{}, fmt.Errorf("the kernel has no route to %s: %w", address, err)
	}
	return routes[0], nil
}
