package carrier

import (
	"bytes"
	"context"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// link returns the interface with an index, or nil.
func (s *search) link(index int) netlink.Link {
	if i := slices.IndexFunc(s.links, func(link netlink.Link) bool { return link.Attrs().Index == index }); i >= 0 {
		return s.links[i]
	}
	return nil
}

// carriersOf returns the carriers of one interface, without those of the interfaces below it.
func (s *search) carriersOf(h hop) []Carrier {
	managers := s.managersOf(h)
	return slices.Concat(s.scriptsOf(h), managers, s.leaseHoldersOf(h, len(managers) > 0), s.daemonsOf(h))
}

// followLink finds the carriers of an interface and of all that it runs over. It reports whether the
// interface itself has any.
func (s *search) followLink(ctx context.Context, h hop) bool {
	carriers := s.carriersOf(h)
	s.add(carriers...)
	if s.firstVisit(h.name(), h.neighbour) {
		for _, lower := range s.linksBelow(h) {
			s.followLink(ctx, hop{link: lower})
		}
		s.followUnderlay(ctx, h)
	}
	return len(carriers) > 0
}

// linksBelow returns an interface's parent, as of a VLAN, and its ports, as of a bond or a bridge.
func (s *search) linksBelow(h hop) []netlink.Link {
	attrs := h.link.Attrs()
	var below []netlink.Link
	for _, link := range s.links {
		// The index of a parent in another network namespace means nothing in this one.
		if link.Attrs().MasterIndex == attrs.Index || (link.Attrs().Index == attrs.ParentIndex && attrs.NetNsID < 0) {
			below = append(below, link)
		}
	}
	if h.link.Type() == "bridge" {
		return s.uplinks(h, below)
	}
	return below
}

// uplinks leaves out the ports of a bridge that lead to guests and containers. The bridge knows the
// neighbour's port if they have spoken lately. If not, the ports' kinds must tell.
func (s *search) uplinks(h hop, ports []netlink.Link) []netlink.Link {
	neighbours, _ := netlink.NeighList(h.link.Attrs().Index, netlink.FAMILY_ALL)
	if i := slices.IndexFunc(neighbours, func(n netlink.Neigh) bool { return h.neighbour.IsValid() && addressOf(n.IP) == h.neighbour }); i >= 0 {
		for _, port := range ports {
			learnt, _ := netlink.NeighList(port.Attrs().Index, unix.AF_BRIDGE)
			if slices.ContainsFunc(learnt, func(n netlink.Neigh) bool { return bytes.Equal(n.HardwareAddr, neighbours[i].HardwareAddr) }) {
				return []netlink.Link{port}
			}
		}
	}
	leadsToGuest := func(port netlink.Link) bool { return port.Type() == "tuntap" || port.Type() == "veth" }
	if others := slices.DeleteFunc(slices.Clone(ports), leadsToGuest); len(others) > 0 {
		return others
	}
	return ports
}

// followUnderlay follows the packets that a tunnel itself sends.
func (s *search) followUnderlay(ctx context.Context, h hop) {
	var peers []net.IP
	var mark uint32
	switch link := h.link.(type) {
	case *netlink.Tuntap:
		holders := s.processesWhere(func(p process) bool { return slices.Contains(p.tunnels, h.name()) })
		if len(holders) == 0 {
			return
		}
		for _, peer := range connectionsOf(holders) {
			peers = append(peers, peer.Addr().AsSlice())
		}
	case *netlink.Wireguard:
		var err error
		if peers, mark, err = wireguardPeers(link); err != nil {
			s.gap("the peers of %s cannot be read: %v", h.name(), err)
		}
	case *netlink.Vxlan:
		peers = []net.IP{link.Group}
		if lower := s.link(link.VtepDevIndex); lower != nil {
			s.followLink(ctx, hop{link: lower})
		}
	case *netlink.Geneve:
		peers = []net.IP{link.Remote}
	case *netlink.Gretap:
		peers = []net.IP{link.Remote}
	case *netlink.Gretun:
		peers = []net.IP{link.Remote}
	case *netlink.Ip6tnl:
		peers = []net.IP{link.Remote}
	case *netlink.Iptun:
		peers = []net.IP{link.Remote}
	case *netlink.Sittun:
		peers = []net.IP{link.Remote}
	case *netlink.Vti:
		peers = []net.IP{link.Remote}
	default:
		return
	}

	followed := false
	for _, peer := range peers {
		// A route back into the tunnel is not the one that its own packets take.
		if address := addressOf(peer); address.IsGlobalUnicast() {
			if path, err := lookUp(address, netlink.RouteGetOptions{Mark: mark}); err == nil && path.LinkIndex != h.link.Attrs().Index {
				followed = !s.followRoute(ctx, address, mark) || followed
			}
		}
	}
	if !followed {
		s.followDefaultRoutes(ctx)
	}
}
