package guard

import (
	"fmt"
	"hash/crc32"
	"net/netip"
	"slices"
	"strings"

	"slipway/internal/dns/resolvconf"
)

// Each edit is marked by a comment, so the provider's file can always be worked out from ours: after a
// crash, and when the provider has edited our version instead of replacing it. There is no other state.
const (
	addedMark   = "# slipway added the next line: "
	hiddenMark  = "# slipway hid: "
	createdMark = "# slipway created this file\n"
)

// markFor has a checksum, so that a line which the provider has put in place of ours is never removed.
func markFor(line string) string {
	return fmt.Sprintf("%s%08x\n", addedMark, crc32.ChecksumIEEE([]byte(line)))
}

func added(line string) string { return markFor(line+"\n") + line + "\n" }

// content is a file's text, or its absence.
type content struct {
	text   string
	exists bool
}

// original undoes our edits.
func original(current content) content {
	var text strings.Builder
	previous, created := "", false
	for line := range strings.Lines(current.text) {
		switch {
		case line == createdMark:
			created = true
		case strings.HasPrefix(line, addedMark), previous == markFor(line):
		default:
			text.WriteString(strings.TrimPrefix(line, hiddenMark))
		}
		previous = line
	}
	return content{text.String(), current.exists && (!created || text.Len() > 0)}
}

// upstreams returns the provider's servers, or the fallback when it names none.
func (o Options) upstreams(provider content) []netip.Addr {
	for _, listed := range [][]netip.Addr{resolvconf.Parse(provider.text).Nameservers, o.Fallback} {
		servers := slices.DeleteFunc(slices.Clone(listed), func(address netip.Addr) bool {
			return address == o.Nameserver || slices.Contains(o.Ignore, address)
		})
		if len(servers) > 0 {
			return servers
		}
	}
	return nil
}

// guarded returns the provider's file with our server first. With no other server, it changes nothing.
func (o Options) guarded(provider content) content {
	upstreams := o.upstreams(provider)
	if len(upstreams) == 0 {
		return provider
	}
	wanted := append([]netip.Addr{o.Nameserver}, upstreams[:min(len(upstreams), resolvconf.MaxServers-1)]...)

	var text strings.Builder
	if !provider.exists {
		text.WriteString(createdMark)
	}
	addServers := func(count int) {
		for _, address := range wanted[:count] {
			text.WriteString(added("nameserver " + address.String()))
		}
		wanted = wanted[count:]
	}
	listed := resolvconf.Parse(provider.text).Nameservers
	if !slices.Contains(listed, upstreams[0]) {
		addServers(len(wanted))
	}
	for line := range strings.Lines(provider.text) {
		fields := resolvconf.Fields(line)
		if address, isServer := resolvconf.Nameserver(line); isServer {
			if slices.Contains(wanted, o.Nameserver) && address != o.Nameserver {
				addServers(1)
			}
			if len(wanted) == 0 || wanted[0] != address {
				text.WriteString(hiddenMark + line)
				continue
			}
			wanted = wanted[1:]
		}
		if !isReadable(line, fields) {
			text.WriteString(added(strings.Join(fields, " ")) + hiddenMark)
		}
		text.WriteString(line)
	}
	return content{text.String(), true}
}

// isReadable reports whether glibc reads a line as it is meant. It skips a server after a byte order
// mark or an indent, or before a carriage return or a comment, which could leave ours the only one.
func isReadable(line string, fields []string) bool {
	if len(fields) < 2 {
		return true
	}
	rest, startsLine := strings.CutPrefix(line, fields[0])
	words := strings.FieldsFunc(rest, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
	return startsLine && len(words) >= len(fields)-1 && slices.Equal(words[:len(fields)-1], fields[1:])
}
