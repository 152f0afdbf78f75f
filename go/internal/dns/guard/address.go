package guard

import (
	"fmt"
	"net/netip"

	"slipway/internal/dns/resolvconf"
)

// ParseAddress reads an address that can stand on a nameserver line.
func ParseAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	address = address.Unmap()
	// An IPv6 zone can be any text, also one that would end the line.
	written, _ := resolvconf.Nameserver("nameserver " + text)
	if err != nil || written != address || address.IsUnspecified() || address.IsMulticast() {
		return netip.Addr{}, fmt.Errorf("%q is not a nameserver's address: give one IP address without a port, such as 10.96.0.10", text)
	}
	return address, nil
}
