package carrier

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// remote is reached by the default route.
const remote = "203.0.113.9"

func TestOnlyTheRoutesOwnInterfaceCounts(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.Units = []Unit{{Name: "network-addresses-eth0.service"}, {Name: "network-addresses-eth1.service"}, {Name: "eth1-netdev.service"}}
		assert.Equal(t, Result{Carriers: []Carrier{{"network-addresses-eth0.service", "sets up eth0", true}}}, f.find(remote))
		assert.Equal(t, []string{"network-addresses-eth1.service", "eth1-netdev.service"}, f.cutters("198.51.100.1"))
	})
}

func TestWhatCannotBeToldIsSaid(t *testing.T) {
	isolated(t, func(f *fixture) {
		assert.Equal(t, Result{Gaps: []string{"no unit was found that sets up eth0 or its route"}}, f.find(remote))
		assert.Equal(t, Result{Gaps: []string{"no unit was found that listens on 127.0.0.1:6443"}}, f.find("127.0.0.1"))
		assert.Regexp(t, "^the kernel has no route to 2001:db8::1", f.find("2001:db8::1").Gaps[0])

		f.Units = []Unit{service("address", "ip address add 192.0.2.2/24 dev eth0", "")}
		assert.Equal(t, Result{Carriers: []Carrier{{"address", "sets up eth0", false}}}, f.find(remote))
	})
}

func TestAUnitsCommandsShowWhetherItCutsTheWay(t *testing.T) {
	isolated(t, func(f *fixture) {
		shell := func(text string) Unit { return Unit{Stop: [][]string{{"/bin/sh", "-ec", text}}} }
		script := f.write("net", "#!/usr/bin/env bash\r\n# Both ways.\r\ncase $1 in\r\n stop) ip link set \"$2\" \\\r\n down ;;\r\nesac\r\n")
		inner := f.write("inner", "IFACE=eth0\nif out=$(ip -4 a flush dev \"${IFACE}\" 2>&1); then echo done; fi\n")
		const add = "/sbin/ip address add 192.0.2.2/24 dev eth0"
		device := []string{"sys-subsystem-net-devices-eth0.device"}

		for name, unit := range map[string]Unit{
			"the address":              service("", add, "/sbin/ip address del 192.0.2.2/24 dev eth0"),
			"only a stop":              service("", "", "ip link set dev eth0 down"),
			"short words":              service("", "", "ip l s eth0 down"),
			"the route":                service("", "", "ip route del default via 192.0.2.1"),
			"all routes":               service("", "", "ip route flush dev eth0"),
			"ifconfig":                 service("", "", "ifconfig eth0 down"),
			"a file that names it":     service("", "", "wg-quick down /etc/wireguard/eth0.conf"),
			"a script with arguments":  service("", "", script+" stop eth0"),
			"a script in a script":     service("", "", f.write("outer", "#!/bin/sh\n. "+inner+"\n")),
			"a loop":                   shell("for i in eth1 eth0; do ip link set $$i down; done"),
			"a list":                   shell("true && ip addr del 192.0.2.2/24 dev eth0 || true"),
			"an unknown way to undo":   service("", add, "/opt/netdown"),
			"an unknown program":       service("", "", "/opt/net down eth0"),
			"a unit of the device":     {BindsTo: device, Stop: [][]string{{"/opt/netdown"}}},
			"the unit's variables":     {Environment: []string{"IF=eth0"}, Stop: [][]string{{"ip", "link", "delete", "${IF}"}}},
			"a file with its variable": {EnvironmentFiles: []string{f.write("env", "\ufeffIF='eth0'\r\n")}, Stop: [][]string{{"ifdown", "$IF"}}},
		} {
			unit.Name = name
			f.Units = []Unit{unit}
			assert.Equal(t, []string{name}, f.cutters(remote))
		}

		for name, unit := range map[string]Unit{
			"no stop":                 service("", add, ""),
			"a harmless stop":         service("", add, "/bin/rm -f /run/eth0"),
			"another interface":       service("", "", "ip link set eth01 down"),
			"another address":         service("", "ip address add 10.9.9.9/32 dev eth0", "ip address del 10.9.9.9/32 dev eth0"),
			"another route":           service("", "ip route add 10.0.0.0/8 dev eth0", "ip route del 10.0.0.0/8 dev eth0"),
			"another default route":   service("", "", "ip route del default dev eth1"),
			"another family":          service("", "", "ip -6 address flush dev eth0"),
			"another namespace":       service("", "", "ip -n guest link set eth0 down"),
			"an interface on top":     service("", "ip link add link eth0 name eth0.5 type vlan id 5", "ip link delete eth0.5"),
			"tuning":                  service("", "ethtool -K eth0 gro off", "ip link set eth0 mtu 1500"),
			"shaping":                 service("", "tc qdisc add dev eth0 root fq", "tc qdisc del dev eth0 root"),
			"a monitor":               service("", "/opt/monitor --interface eth0", "/opt/monitor --quit"),
			"a monitor of the device": {BindsTo: device, Start: [][]string{{"tcpdump", "-i", "eth0"}}},
			"words":                   shell("echo 'so; ip link set eth0 down' # ; ip link set eth0 down"),
			"another's variable":      shell("ip link set $$other down"),
			"all of ifupdown's":       service("", "ifup -a", "ifdown -a"),
		} {
			unit.Name = name
			f.Units = []Unit{unit}
			assert.Empty(t, f.cutters(remote))
		}

		f.write("run/network/ifstate", "lo=lo\neth0=eth0\n")
		f.Units = []Unit{service("networking", "ifup -a", "ifdown -a")}
		assert.Equal(t, []string{"networking"}, f.cutters(remote))
	})
}

func TestIPv6(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.address("eth1", "2001:db8:1::2/64", 0)
		f.route(netlink.Route{LinkIndex: f.index("eth1"), Gw: net.ParseIP("fe80::1")}, "::/0")
		f.Units = []Unit{
			service("address", "", "ip address del 2001:db8:1:0::2/64 dev eth1"),
			service("route", "", "ip -6 route del default"),
			service("IPv4", "", "ip address del 198.51.100.2/24 dev eth1"),
		}
		assert.Equal(t, []string{"address", "route"}, f.cutters("2001:db8:2::9"))
	})
}

func TestPolicyRoutesAndSeveralNextHops(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.scripted("eth0", "eth1")
		f.route(netlink.Route{MultiPath: []*netlink.NexthopInfo{{Gw: net.ParseIP("192.0.2.1")}, {Gw: net.ParseIP("198.51.100.1")}}}, "10.0.0.0/8")
		assert.ElementsMatch(t, []string{"eth0", "eth1"}, f.cutters("10.0.0.1"))

		rule := netlink.NewRule()
		rule.Table = 100
		if err := netlink.RuleAdd(rule); err != nil {
			t.Skip("no policy routing:", err)
		}
		f.route(netlink.Route{Gw: net.ParseIP("198.51.100.1"), Table: 100}, "203.0.113.0/24")
		f.Units = append(f.Units, service("rule", "", "ip rule del from all lookup 100"))
		assert.ElementsMatch(t, []string{"eth1", "rule"}, f.cutters(remote))
	})
}

// stacked tests an interface named top, which the function makes on eth1.
func stacked(t *testing.T, makeTop func(*fixture)) {
	t.Helper()
	isolated(t, func(f *fixture) {
		makeTop(f)
		f.address("top", "10.1.0.2/24", 0)
		f.scripted("top", "eth0", "eth1")
		assert.Equal(t, []string{"top", "eth1"}, f.cutters("10.1.0.1"))
	})
}

func TestAVLANNeedsItsParent(t *testing.T) {
	stacked(t, func(f *fixture) { f.add(&netlink.Vlan{LinkAttrs: f.namedOn("top", "eth1"), VlanId: 5}) })
}

func TestAMacvlanNeedsItsParent(t *testing.T) {
	stacked(t, func(f *fixture) { f.add(&netlink.Macvlan{LinkAttrs: f.namedOn("top", "eth1")}) })
}

func TestABondNeedsItsPorts(t *testing.T) {
	stacked(t, func(f *fixture) {
		f.add(netlink.NewLinkBond(named("top")))
		require.NoError(t, netlink.LinkSetDown(f.link("eth1")))
		require.NoError(t, netlink.LinkSetMaster(f.link("eth1"), f.link("top")))
	})
}

func TestAVXLANNeedsTheRouteToItsPeer(t *testing.T) {
	stacked(t, func(f *fixture) {
		f.add(&netlink.Vxlan{LinkAttrs: named("top"), VxlanId: 5, Group: net.ParseIP("198.51.100.7")})
	})
}

func TestAGRETunnelNeedsTheRouteToItsPeer(t *testing.T) {
	stacked(t, func(f *fixture) {
		f.add(&netlink.Gretun{LinkAttrs: named("top"), Local: net.IPv4zero, Remote: net.ParseIP("198.51.100.7")})
	})
}

func TestWireGuardNeedsTheRouteOfItsMarkedPackets(t *testing.T) {
	stacked(t, func(f *fixture) {
		f.add(&netlink.Wireguard{LinkAttrs: named("top")})
		family, err := netlink.GenlFamilyGet(unix.WG_GENL_NAME)
		require.NoError(t, err)
		peers := nl.NewRtAttr(unix.WGDEVICE_A_PEERS|unix.NLA_F_NESTED, nil)
		peer := peers.AddRtAttr(unix.NLA_F_NESTED, nil)
		peer.AddRtAttr(unix.WGPEER_A_PUBLIC_KEY, bytes.Repeat([]byte{9}, unix.WG_KEY_LEN))
		peer.AddRtAttr(unix.WGPEER_A_ENDPOINT, slices.Concat(nl.Uint16Attr(unix.AF_INET), []byte{0, 1}, net.ParseIP(remote).To4(), make([]byte, 8)))
		request := nl.NewNetlinkRequest(int(family.ID), unix.NLM_F_ACK)
		request.AddData(&nl.Genlmsg{Command: unix.WG_CMD_SET_DEVICE, Version: unix.WG_GENL_VERSION})
		request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_IFINDEX, nl.Uint32Attr(uint32(f.index("top")))))
		request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_FWMARK, nl.Uint32Attr(7)))
		request.AddData(peers)
		_, err = request.Execute(unix.NETLINK_GENERIC, 0)
		require.NoError(t, err)

		rule := netlink.NewRule()
		rule.Mark, rule.Table = 7, 100
		require.NoError(t, netlink.RuleAdd(rule))
		f.route(netlink.Route{Gw: net.ParseIP("198.51.100.1"), Table: 100}, remote+"/32")
	})
}

func TestABridgeNeedsThePortThatLeadsToTheServer(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.add(&netlink.Bridge{LinkAttrs: named("br0")}, "10.1.0.2/24")
		f.add(&netlink.Vxlan{LinkAttrs: named("uplink"), VxlanId: 5, Group: net.ParseIP("198.51.100.7")})
		f.ethernet("guest")
		for _, port := range []string{"uplink", "guest"} {
			require.NoError(t, netlink.LinkSetMaster(f.link(port), f.link("br0")))
		}
		f.scripted("br0", "uplink", "guest", "eth0", "eth1")
		assert.Equal(t, []string{"br0", "uplink", "eth1"}, f.cutters("10.1.0.1"))

		server := net.HardwareAddr{2, 0, 0, 0, 0, 1}
		require.NoError(t, netlink.NeighSet(&netlink.Neigh{LinkIndex: f.index("br0"), IP: net.ParseIP("10.1.0.1"), HardwareAddr: server, State: unix.NUD_PERMANENT}))
		require.NoError(t, netlink.NeighSet(&netlink.Neigh{LinkIndex: f.index("guest"), Family: unix.AF_BRIDGE, Flags: unix.NTF_MASTER, HardwareAddr: server, State: unix.NUD_NOARP}))
		assert.Equal(t, []string{"br0", "guest"}, f.cutters("10.1.0.1"))
	})
}

func TestATunnelNeedsItsProcessAndWhatThatSendsOver(t *testing.T) {
	isolated(t, func(f *fixture) {
		tun := func(name, address string) *netlink.Tuntap {
			link := &netlink.Tuntap{LinkAttrs: named(name), Mode: netlink.TUNTAP_MODE_TUN, Queues: 1, NonPersist: true}
			f.add(link, address)
			return link
		}
		f.scripted("eth0", "eth1")
		f.run("vpn", "anything", tun("tun0", "10.1.0.2/24").Fds[0], f.file(net.Dial("udp", "198.51.100.7:1194")))
		f.run("mesh", "anything", tun("tun1", "10.2.0.2/24").Fds[0], f.file(net.ListenPacket("udp", ":41641")))
		assert.Equal(t, []string{"vpn", "eth1"}, f.cutters("10.1.0.1"))
		assert.Equal(t, []string{"mesh", "eth0"}, f.cutters("10.2.0.1"), "without a known peer, the default route")

		f.route(netlink.Route{LinkIndex: f.index("tun0")}, "198.51.100.7/32")
		assert.Equal(t, []string{"vpn", "eth0"}, f.cutters("10.1.0.1"), "a route back into the tunnel")
	})
}

func TestALeaseNeedsItsClient(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.run("dhcpcd", "dhcpcd --quiet")
		f.run("of eth1", "dhclient eth1")
		assert.Empty(t, f.cutters(remote), "a static address")

		f.address("eth0", "192.0.2.2/24", 3600)
		assert.Equal(t, []string{"dhcpcd"}, f.cutters(remote))

		f.run("persistent", "dhcpcd --persistent eth0")
		f.run("unknown", "anything", f.file(net.ListenPacket("udp", "192.0.2.2:68")))
		assert.ElementsMatch(t, []string{"dhcpcd", "unknown"}, f.cutters(remote))
	})
}

func TestManagersAreFoundByTheirState(t *testing.T) {
	isolated(t, func(f *fixture) {
		const networkd, networkManager = "systemd-networkd.service", "NetworkManager.service"
		const header = "# This is private data. Do not parse.\n"
		f.write(fmt.Sprint("run/systemd/netif/links/", f.index("eth0")), header+"ADMIN_STATE=configured\nNETWORK_FILE=/etc/systemd/network/40-eth0.network\n")
		f.write(fmt.Sprint("run/systemd/netif/links/", f.index("eth1")), header+"ADMIN_STATE=unmanaged\n")
		f.write(fmt.Sprint("run/NetworkManager/devices/", f.index("eth0")), "[device]\nmanaged=false\n")
		f.write(fmt.Sprint("run/NetworkManager/devices/", f.index("eth1")), "[device]\nmanaged=true\nconnection-uuid=1\n")
		assert.Empty(t, f.cutters(remote), "the state of a manager that has stopped")

		f.Units = []Unit{{Name: networkd}, {Name: networkManager}}
		f.address("eth0", "192.0.2.2/24", 3600)
		f.run("dhcpcd", "dhcpcd")
		assert.Equal(t, []string{networkd}, f.cutters(remote))
		assert.Equal(t, []string{networkManager}, f.cutters("198.51.100.1"))
	})
}

func TestALearntRouteNeedsItsDaemon(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.run("routing", "bird")
		assert.Empty(t, f.cutters(remote))
		f.route(netlink.Route{Gw: net.ParseIP("192.0.2.1"), Protocol: unix.RTPROT_BIRD}, "203.0.113.0/24")
		assert.Equal(t, []string{"routing"}, f.cutters(remote))
	})
}

func TestALocalAPIServerNeedsItsEtcdAndItsAddress(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.scripted("eth0", "eth1")
		f.run("store", "etcd", f.file(net.Listen("tcp", "127.0.0.1:2379")))
		f.run("api", "anything --etcd-servers=https://127.0.0.1:2379", f.file(net.Listen("tcp", ":6443")), f.connecting("192.0.2.7:10250"))
		f.run("bystander", "anything", f.file(net.Listen("tcp", ":443")))
		assert.Equal(t, Result{Carriers: []Carrier{{"api", "listens on 127.0.0.1:6443", true}, {"store", "listens on 127.0.0.1:2379", true}}}, f.find("127.0.0.1"))
		assert.Equal(t, []string{"eth1", "api", "store"}, f.cutters("198.51.100.2"))
		assert.Equal(t, []string{"api", "store"}, f.cutters("localhost"))
	})
}

func TestABalancerNeedsTheRouteToItsServers(t *testing.T) {
	isolated(t, func(f *fixture) {
		f.scripted("eth0", "eth1")
		f.run("balancer", "anything", f.file(net.Listen("tcp", "127.0.0.1:6443")), f.connecting("198.51.100.7:6443"), f.connecting("192.0.2.7:80"))
		f.run("idle", "anything", f.file(net.Listen("tcp", "127.0.0.2:6443")))
		assert.Equal(t, []string{"balancer", "eth1"}, f.cutters("127.0.0.1"))
		assert.Equal(t, []string{"idle has no connection that shows where it forwards to"}, f.find("127.0.0.2").Gaps)
	})
}

func TestASupplicantKeepsItsInterfaceUsable(t *testing.T) {
	isolated(t, func(f *fixture) {
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			t.Skip("no packet sockets:", err)
		}
		protocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_PAE))
		require.NoError(t, unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: protocol, Ifindex: f.index("eth0")}))
		f.run("supplicant", "anything", os.NewFile(uintptr(fd), "eapol"))
		assert.Equal(t, []string{"supplicant"}, f.cutters(remote))
		assert.Empty(t, f.cutters("198.51.100.1"))
	})
}

func FuzzScript(f *testing.F) {
	f.Add("if out=$(ip addr del \"$cidr\" dev eth0 2>&1); then sh -c 'ip link set eth0 down'; fi # x")
	f.Add("ip link add link; ip route del to; sh -c; IF=; $IF")
	_, everything, _ := net.ParseCIDR("0.0.0.0/0")
	j := judge{hop: hop{link: &netlink.Device{LinkAttrs: named("eth0")}, route: &netlink.Route{Dst: everything}}, concerned: true}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "/") {
			t.Skip("it could name a file of this machine")
		}
		commands := readScript(Unit{Stop: [][]string{{"sh", "-c", text}}}).stop
		for _, command := range commands {
			require.NotEmpty(t, command)
		}
		assert.NotPanics(t, func() { j.first(commands, -1) })
	})
}
