package carrier

import (
	"encoding/binary"
	"net"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// wireguardPeers returns the endpoints of an interface's peers, and the firewall mark of its own packets.
func wireguardPeers(link *netlink.Wireguard) (peers []net.IP, mark uint32, err error) {
	family, err := netlink.GenlFamilyGet(unix.WG_GENL_NAME)
	if err != nil {
		return nil, 0, err
	}
	request := nl.NewNetlinkRequest(int(family.ID), unix.NLM_F_DUMP)
	request.AddData(&nl.Genlmsg{Command: unix.WG_CMD_GET_DEVICE, Version: unix.WG_GENL_VERSION})
	request.AddData(nl.NewRtAttr(unix.WGDEVICE_A_IFINDEX, nl.Uint32Attr(uint32(link.Index))))
	messages, err := request.Execute(unix.NETLINK_GENERIC, 0)
	for _, message := range messages {
		device := message[nl.SizeofGenlmsg:]
		for _, value := range attributes(device, unix.WGDEVICE_A_FWMARK) {
			mark = binary.NativeEndian.Uint32(value)
		}
		for _, list := range attributes(device, unix.WGDEVICE_A_PEERS) {
			for _, peer := range attributes(list, 0) {
				for _, sockaddr := range attributes(peer, unix.WGPEER_A_ENDPOINT) {
					if len(sockaddr) == unix.SizeofSockaddrInet4 {
						peers = append(peers, sockaddr[4:8])
					} else if len(sockaddr) == unix.SizeofSockaddrInet6 {
						peers = append(peers, sockaddr[8:24])
					}
				}
			}
		}
	}
	return peers, mark, err
}

// attributes returns the values of a message's attributes of one type.
func attributes(message []byte, kind uint16) (values [][]byte) {
	all, _ := nl.ParseRouteAttr(message)
	for _, attribute := range all {
		if attribute.Attr.Type&nl.NLA_TYPE_MASK == kind {
			values = append(values, attribute.Value)
		}
	}
	return values
}
