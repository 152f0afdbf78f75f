package carrier

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"slipway/internal/host/textfile"
)

// managers keep a file for each interface, named by its index, with a line that only their own have.
var managers = []struct{ unit, folder, line string }{
	{"systemd-networkd.service", "/run/systemd/netif/links", "NETWORK_FILE="},
	{"NetworkManager.service", "/run/NetworkManager/devices", "connection-uuid="},
}

// routingDaemons mark their routes, and withdraw them when they end.
var routingDaemons = map[netlink.RouteProtocol][]string{
	unix.RTPROT_BABEL:      {"babeld", "zebra"},
	unix.RTPROT_BGP:        {"bgpd", "zebra"},
	unix.RTPROT_BIRD:       {"bird", "bird6"},
	unix.RTPROT_ISIS:       {"isisd", "zebra"},
	unix.RTPROT_KEEPALIVED: {"keepalived"},
	unix.RTPROT_OSPF:       {"ospfd", "ospf6d", "zebra"},
	unix.RTPROT_RIP:        {"ripd", "ripngd", "zebra"},
	unix.RTPROT_ZEBRA:      {"zebra"},
}

const (
	dhcp4ClientPort = 68
	dhcp6ClientPort = 546
	// eapol is the Ethernet protocol of WPA and 802.1X, as /proc/net/packet writes it.
	eapol = "888e"
)

func (s *search) unit(name string) (Unit, bool) {
	if i := slices.IndexFunc(s.Units, func(unit Unit) bool { return unit.Name == name }); i >= 0 {
		return s.Units[i], true
	}
	return Unit{}, false
}

// managersOf returns the network managers that have configured an interface.
func (s *search) managersOf(h hop) (carriers []Carrier) {
	for _, manager := range managers {
		state, _ := textfile.Read(filepath.Join(s.Root, manager.folder, strconv.Itoa(h.link.Attrs().Index)))
		ours := strings.Contains(state, "\n"+manager.line) && !strings.Contains(state, "ADMIN_STATE=unmanaged")
		if _, active := s.unit(manager.unit); ours && active {
			carriers = append(carriers, Carrier{manager.unit, "manages " + h.name(), true})
		}
	}
	return carriers
}

// leaseHoldersOf returns the DHCP clients that gave an interface the address or the route in question.
func (s *search) leaseHoldersOf(h hop, managed bool) []Carrier {
	leased := h.route != nil && (h.route.Protocol == unix.RTPROT_DHCP || h.route.Protocol == unix.RTPROT_RA)
	var sockets []string
	for _, address := range h.addresses {
		leased = leased || address.Flags&unix.IFA_F_PERMANENT == 0
		port := uint16(dhcp4ClientPort)
		if address.IP.To4() == nil {
			port = dhcp6ClientPort
		}
		sockets = append(sockets, receiversAt(endpoint{netip.AddrPortFrom(addressOf(address.IP), port), udp})...)
	}
	if !leased {
		return nil
	}
	leaseFiles, _ := filepath.Glob(filepath.Join(s.Root, "/var/*/dhcpcd", h.name()+".lease*"))

	// A client that is given no interface serves all that no manager has.
	clients := s.processesWhere(func(p process) bool {
		namesAny := slices.ContainsFunc(s.links, func(link netlink.Link) bool { return slices.Contains(p.arguments, link.Attrs().Name) })
		switch {
		case !p.is("dhcpcd", "dhclient", "udhcpc") && !p.holdsAny(sockets):
			return false
		case namesAny:
			return slices.Contains(p.arguments, h.name())
		}
		return !managed || (p.is("dhcpcd") && len(leaseFiles) > 0)
	})
	carriers := s.unitsOf(clients, "holds the lease of "+h.name())
	for i, carrier := range carriers {
		unit, _ := s.unit(carrier.Unit)
		carriers[i].TakesDown = !slices.Contains(slices.Concat(unit.Start...), "--persistent")
	}
	return carriers
}

// daemonsOf returns the units of the processes without which an interface or its route does not work.
func (s *search) daemonsOf(h hop) []Carrier {
	where := func(evidence string, is func(process) bool) []Carrier {
		return s.unitsOf(s.processesWhere(is), evidence+" "+h.name())
	}
	supplicants := packetSockets(h.link.Attrs().Index, eapol)
	return slices.Concat(
		where("holds the tunnel device", func(p process) bool { return slices.Contains(p.tunnels, h.name()) }),
		where("authenticates", func(p process) bool { return p.holdsAny(supplicants) }),
		where("keeps up the link of", func(p process) bool { return h.link.Attrs().EncapType == "ppp" && p.is("pppd") }),
		where("switches the packets of", func(p process) bool { return h.link.Type() == "openvswitch" && p.is("ovs-vswitchd") }),
		where("keeps the route over", func(p process) bool { return h.route != nil && p.is(routingDaemons[h.route.Protocol]...) }),
	)
}
