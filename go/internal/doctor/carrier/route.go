package carrier

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// hop is an interface on the way, and what of it the traffic needs.
type hop struct {
	link netlink.Link
	// addresses is empty for an interface below the route's own, such as a bond's port.
	addresses []netlink.Addr
	// route is the entry of the routing table, and nil if the interface is not that entry's.
	route *netlink.Route
	// neighbour is the gateway, or the server if there is none.
	neighbour netip.Addr
}

func (h hop) name() string { return h.link.Attrs().Name }

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

// lookUp asks the kernel how it would send a packet, policy routing included.
func lookUp(address netip.Addr, options netlink.RouteGetOptions) (netlink.Route, error) {
	options.Oif = address.Zone()
	routes, err := netlink.RouteGetWithOptions(address.AsSlice(), &options)
	if err != nil {
		return netlink.Route{}, err
	}
	return routes[0], nil
}

func isUnrouted(address netip.Addr) bool {
	_, err := lookUp(address, netlink.RouteGetOptions{})
	return err != nil
}

// follow finds the carriers of the way to an endpoint.
func (s *search) follow(ctx context.Context, to endpoint) {
	if s.firstVisit(to) && s.followRoute(ctx, to.Addr(), 0) {
		s.followListener(ctx, to)
	}
}

// followRoute finds the carriers of the route for packets with a firewall mark. It reports whether the
// address is this machine's own.
func (s *search) followRoute(ctx context.Context, to netip.Addr, mark uint32) (local bool) {
	// The first answer has the source address and one next hop, the second the table's whole entry.
	path, err := lookUp(to, netlink.RouteGetOptions{Mark: mark})
	var entry netlink.Route
	if err == nil {
		entry, err = lookUp(to, netlink.RouteGetOptions{Mark: mark, FIBMatch: true})
	}
	switch {
	case err != nil:
		s.gap("the kernel has no route to %s: %v", to, err)
		return false
	case path.Type == unix.RTN_LOCAL:
		if owner, found := s.ownerOf(to); found && !to.IsLoopback() {
			s.add(s.carriersOf(owner)...)
		}
		return true
	case s.firstVisit(to, mark):
		s.followEntry(ctx, entry, path, to)
	}
	return false
}

// followEntry follows each next hop of an entry of the routing table.
func (s *search) followEntry(ctx context.Context, entry, path netlink.Route, to netip.Addr) {
	nextHops := entry.MultiPath
	if len(nextHops) == 0 {
		nextHops = []*netlink.NexthopInfo{{LinkIndex: path.LinkIndex, Gw: path.Gw}}
	}
	source, hasSource := s.ownerOf(addressOf(path.Src))
	for _, next := range nextHops {
		h := hop{link: s.link(next.LinkIndex), route: &entry, neighbour: cmp.Or(addressOf(next.Gw), to)}
		if h.link == nil {
			continue
		}
		// The route needs the address in whose subnet its neighbour is, which need not be the source.
		all, _ := netlink.AddrList(h.link, netlink.FAMILY_ALL)
		if i := slices.IndexFunc(all, func(a netlink.Addr) bool { return a.Contains(h.neighbour.AsSlice()) }); i >= 0 {
			h.addresses = all[i : i+1]
		}
		if hasSource && source.link == h.link {
			h.addresses = slices.Concat(source.addresses, h.addresses)
		} else if hasSource {
			s.add(s.carriersOf(source)...)
		}
		if !s.followLink(ctx, h) {
			s.gap("no unit was found that sets up %s or its route", h.name())
		}
	}
}

// followDefaultRoutes stands in for a destination that cannot be told.
func (s *search) followDefaultRoutes(ctx context.Context) {
	if !s.firstVisit("default routes") {
		return
	}
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		routes, _ := netlink.RouteList(nil, family) // They come in the order of their metrics.
		if i := slices.IndexFunc(routes, func(route netlink.Route) bool { return prefixOf(route).Bits() == 0 }); i >= 0 {
			s.followEntry(ctx, routes[i], routes[i], netip.Addr{})
		}
	}
}

// prefixOf returns the destinations that a route is for.
func prefixOf(route netlink.Route) netip.Prefix {
	if route.Dst == nil {
		return netip.Prefix{}
	}
	bits, _ := route.Dst.Mask.Size()
	return netip.PrefixFrom(addressOf(route.Dst.IP), bits)
}

// ownerOf returns the interface that has one of this machine's addresses.
func (s *search) ownerOf(address netip.Addr) (hop, bool) {
	all, _ := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, candidate := range all {
		if link := s.link(candidate.LinkIndex); link != nil && addressOf(candidate.IP) == address.WithZone("") {
			return hop{link: link, addresses: []netlink.Addr{candidate}}, true
		}
	}
	return hop{}, false
}
