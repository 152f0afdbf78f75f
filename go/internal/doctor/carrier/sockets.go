package carrier

import (
	"encoding/binary"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// protocol is the name of a table in /proc/net.
type protocol string

const (
	tcp protocol = "tcp"
	udp protocol = "udp"
)

// endpoint is where packets go.
type endpoint struct {
	netip.AddrPort
	protocol protocol
}

func (e endpoint) String() string { return e.AddrPort.String() + "/" + string(e.protocol) }

// socket is a TCP or UDP socket. One that waits for peers has no remote port.
type socket struct {
	local, remote netip.AddrPort
	inode         string
}

// table returns the rows of a file in /proc/net, which unlike netlink's socket diagnostics needs no
// kernel module. A kernel without IPv6 lacks some of the files.
func table(name string) (rows [][]string) {
	text, _ := os.ReadFile("/proc/net/" + name)
	_, body, _ := strings.Cut(string(text), "\n")
	for line := range strings.Lines(body) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}

func listSockets(kind protocol) (sockets []socket) {
	for _, row := range slices.Concat(table(string(kind)), table(string(kind)+"6")) {
		sockets = append(sockets, socket{local: parseSocketAddress(row[1]), remote: parseSocketAddress(row[2]), inode: row[9]})
	}
	return sockets
}

// parseSocketAddress reads ADDRESS:PORT in hexadecimal, where the address is 32-bit words in the CPU's order.
func parseSocketAddress(text string) netip.AddrPort {
	words, portText, _ := strings.Cut(text, ":")
	var address []byte
	for ; len(words) >= 8; words = words[8:] {
		word, _ := strconv.ParseUint(words[:8], 16, 32)
		address = binary.NativeEndian.AppendUint32(address, uint32(word))
	}
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(addressOf(address), uint16(port))
}

// receiversAt returns the inodes of the sockets that get what is sent to an endpoint. One that is bound to
// the very address comes before one that is bound to all.
func receiversAt(at endpoint) []string {
	var exact, wildcard []string
	for _, socket := range listSockets(at.protocol) {
		switch bound := socket.local.Addr(); {
		case socket.remote.Port() != 0 || socket.local.Port() != at.Port():
		case bound == at.Addr().WithZone(""):
			exact = append(exact, socket.inode)
		case bound.IsUnspecified() && (bound.Is6() || at.Addr().Is4()):
			wildcard = append(wildcard, socket.inode)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return wildcard
}

// connectionsOf returns where processes have connected to, without the connections that they accepted.
func connectionsOf(processes []process) (peers []endpoint) {
	held := map[string]bool{}
	for _, process := range processes {
		for _, inode := range process.sockets {
			held[inode] = true
		}
	}
	for _, kind := range []protocol{tcp, udp} {
		sockets := listSockets(kind)
		listening := map[uint16]bool{}
		for _, socket := range sockets {
			if socket.remote.Port() == 0 {
				listening[socket.local.Port()] = true
			}
		}
		for _, socket := range sockets {
			if held[socket.inode] && !listening[socket.local.Port()] {
				peers = append(peers, endpoint{socket.remote, kind})
			}
		}
	}
	return peers
}

// packetSockets returns the inodes of the sockets that get one Ethernet protocol from an interface.
func packetSockets(index int, etherType string) (inodes []string) {
	for _, row := range table("packet") {
		if row[3] == etherType && row[4] == strconv.Itoa(index) {
			inodes = append(inodes, row[8])
		}
	}
	return inodes
}
