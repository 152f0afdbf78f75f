package carrier

import (
	"cmp"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"slipway/internal/host/textfile"
)

// effect is what a command does to a hop.
type effect int

const (
	nothing effect = iota
	setsUp
	takesDown
	// unknown is the effect of a program that is not listed here.
	unknown
)

// tools are the programs besides ip that change an interface, with the words that say which way.
var tools = map[string]struct{ up, down string }{
	"brctl":      {"addbr addif", "delbr delif"},
	"dhclient":   {"dhclient", "-r -x"},
	"dhcpcd":     {"dhcpcd", "-k -x --release --exit"},
	"ifconfig":   {"up netmask", "down del"},
	"ifdown":     {"", "ifdown"},
	"ifup":       {"ifup", ""},
	"networkctl": {"up", "down delete"},
	"nmcli":      {"up connect", "down disconnect delete"},
	"ovs-vsctl":  {"add-br add-port", "del-br del-port"},
	"wg":         {"set setconf", "remove"},
	"wg-quick":   {"up", "down"},
}

// bystanders are programs that often name an interface or clean up after a unit, and take no link down.
var bystanders = strings.Fields("[ [[ : arping cat cd done echo esac ethtool exit false fi grep ip6tables iptables kill logger mkdir nft " +
	"ping printf rm set sleep sysctl tc test touch true }")

// scriptsOf returns the units whose commands set a hop up or take it down.
func (s *search) scriptsOf(h hop) (carriers []Carrier) {
	device := unit.UnitNamePathEscape("/sys/subsystem/net/devices/"+h.name()) + ".device"
	// ifupdown lists the interfaces that its "all" means.
	ifstate, _ := textfile.Read(filepath.Join(s.Root, "/run/network/ifstate"))
	for _, script := range s.scripts {
		bound := slices.Contains(script.BindsTo, device)
		j := judge{
			hop:        h,
			concerned:  bound || slices.Contains(slices.Concat(slices.Concat(script.start, script.stop)...), h.name()),
			inIfupdown: strings.Contains("\n"+ifstate, "\n"+h.name()+"="),
		}
		up, down := j.first(script.start, setsUp), j.first(script.stop, takesDown)
		switch other := j.first(script.stop, unknown); {
		case script.Name == "network-addresses-"+h.name()+".service" || script.Name == h.name()+"-netdev.service":
			carriers = append(carriers, Carrier{script.Name, "sets up " + h.name(), true})
		case down != "":
			carriers = append(carriers, Carrier{script.Name, "runs '" + down + "' when it stops", true})
		case other != "" && (up != "" || bound):
			carriers = append(carriers, Carrier{script.Name, "belongs to " + h.name() + ", and runs '" + other + "' when it stops", true})
		case up != "":
			carriers = append(carriers, Carrier{script.Name, "sets up " + h.name(), false})
		}
	}
	return carriers
}

// judge tells what the commands of one unit do to a hop.
type judge struct {
	hop
	// concerned says that the unit names the interface somewhere, so that a variable may stand for it.
	concerned  bool
	inIfupdown bool
}

// first returns the first command that has an effect.
func (j judge) first(commands [][]string, wanted effect) string {
	for _, command := range commands {
		words := slices.Concat([]string{filepath.Base(command[0])}, command[1:])
		if j.effectOf(words) == wanted {
			return strings.Join(words, " ")
		}
	}
	return ""
}

func hasAny(words []string, list string) bool {
	return slices.ContainsFunc(strings.Fields(list), func(word string) bool { return slices.Contains(words, word) })
}

func isVariable(word string) bool { return strings.Contains(word, "$") }

// valueOf returns the word after a keyword.
func valueOf(words []string, keyword string) string {
	if i := slices.Index(words, keyword); i >= 0 && i+1 < len(words) {
		return words[i+1]
	}
	return ""
}

// isLink reports whether a word stands for the interface. wg-quick names one after its file.
func (j judge) isLink(word string) bool {
	return word == j.name() || filepath.Base(word) == j.name()+".conf" || (j.concerned && isVariable(word))
}

func (j judge) effectOf(words []string) effect {
	program := words[0]
	tool, isTool := tools[program]
	named := slices.ContainsFunc(words[1:], j.isLink) || (j.inIfupdown && hasAny(words, "ifup ifdown") && hasAny(words, "-a --all"))
	switch {
	case program == "ip":
		return j.effectOfIP(words[1:])
	case slices.Contains(bystanders, program):
		return nothing
	case !isTool && slices.Contains(words, j.name()) && hasAny(words, "down --down"):
		return takesDown
	case !isTool:
		return unknown
	case named && hasAny(words, tool.down):
		return takesDown
	case named && hasAny(words, tool.up):
		return setsUp
	}
	return nothing
}

// effectOfIP reads ip's arguments: options, an object, a verb and the rest. Any start of a word will do.
func (j judge) effectOfIP(words []string) effect {
	var options []string
	for ; len(words) > 0 && strings.HasPrefix(words[0], "-"); words = words[1:] {
		options = append(options, words[0])
	}
	if len(words) < 3 || hasAny(options, "-n -netns") {
		return nothing
	}
	object, verb, rest := words[0], words[1], words[2:]
	abbreviates := func(word string, to ...string) bool {
		return slices.ContainsFunc(to, func(full string) bool { return strings.HasPrefix(full, word) })
	}
	inFamily := func(address netip.Addr) bool {
		return !slices.Contains(options, map[bool]string{true: "-6", false: "-4"}[address.Is4()])
	}

	var applies bool
	switch {
	case abbreviates(object, "address"):
		applies = slices.ContainsFunc(j.addresses, func(a netlink.Addr) bool { return inFamily(addressOf(a.IP)) && j.isAddress(rest, addressOf(a.IP)) })
	case abbreviates(object, "route"):
		applies = j.route != nil && inFamily(prefixOf(*j.route).Addr()) && j.isRoute(rest)
	case abbreviates(object, "rule"):
		applies = j.route != nil && j.route.Table != unix.RT_TABLE_MAIN && j.isTable(rest)
	case abbreviates(object, "link", "tuntap"):
		applies = j.isLink(subjectOf(rest))
	}
	switch {
	case !applies:
	case abbreviates(verb, "delete", "flush") || (abbreviates(verb, "set") && hasAny(rest, "down nomaster netns")):
		return takesDown
	case abbreviates(verb, "add", "replace") || (abbreviates(verb, "set") && hasAny(rest, "up master")):
		return setsUp
	}
	return nothing
}

// subjectOf returns the interface that `ip link` acts on, which is neither its parent nor its master.
func subjectOf(words []string) string {
	if words[0] == "link" && len(words) > 2 {
		words = words[2:]
	}
	for _, keyword := range []string{"name", "dev"} {
		if words[0] == keyword {
			return valueOf(words, keyword)
		}
	}
	if words[0] == "mode" { // ip tuntap add mode tun dev tun0
		return valueOf(words, "dev")
	}
	return words[0]
}

// literalPrefix reads an address, with or without the length of its prefix.
func literalPrefix(word string) (netip.Prefix, bool) {
	if address, err := netip.ParseAddr(word); err == nil {
		return netip.PrefixFrom(address, address.BitLen()), true
	}
	prefix, err := netip.ParsePrefix(word)
	return prefix, err == nil
}

// isAddress reports whether `ip address` is about an address: that very one, or any of its interface.
func (j judge) isAddress(words []string, address netip.Addr) bool {
	for _, word := range words {
		if prefix, found := literalPrefix(word); found {
			return prefix.Addr() == address
		}
	}
	return j.isLink(cmp.Or(valueOf(words, "dev"), words[0]))
}

// isRoute reports whether `ip route` is about the hop's route.
func (j judge) isRoute(words []string) bool {
	if len(words) > 1 && hasAny(words[:1], "to unicast") {
		words = words[1:]
	}
	device := valueOf(words, "dev")
	if device != "" && device != j.name() && !isVariable(device) {
		return false
	}
	if prefix, found := literalPrefix(words[0]); found {
		return prefix.Masked() == prefixOf(*j.route)
	} else if words[0] == "default" {
		return prefixOf(*j.route).Bits() == 0
	}
	return j.isLink(cmp.Or(device, words[0])) || j.isTable(words)
}

func (j judge) isTable(words []string) bool {
	table := strconv.Itoa(j.route.Table)
	return valueOf(words, "table") == table || valueOf(words, "lookup") == table
}
