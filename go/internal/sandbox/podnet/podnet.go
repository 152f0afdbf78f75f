// Package podnet removes what the pod network keeps of a Node's address ranges. A boot would do that, but a Node can
// register again without one, and then gets other ranges.
package podnet

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// flannelLease is where flannel's agent tells its CNI plugin the node's ranges.
const flannelLease = "/run/flannel/subnet.env"

// FlannelBridge is the pods' bridge with flannel.
const FlannelBridge = "cni0"

type ranges []*net.IPNet

func (r ranges) contain(address net.IP) bool {
	return slices.ContainsFunc(r, func(network *net.IPNet) bool { return network.Contains(address) })
}

// Release takes the addresses within some ranges off each bridge that has no pod left, since the bridge plugin starts
// no pod on one with another address. If flannel's agent will start anew, its lease goes too: a pod that started before
// the agent had written another would bring the old address back.
func Release(podCIDRs []string, agentIsGone bool) error {
	var former ranges
	for _, text := range podCIDRs {
		if _, network, err := net.ParseCIDR(text); err == nil {
			former = append(former, network)
		}
	}
	if len(former) == 0 {
		return nil
	}
	err := releaseBridges(former)
	if agentIsGone {
		err = errors.Join(err, releaseLease(former))
	}
	return err
}

func releaseBridges(former ranges) error {
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) { // Other pods' interfaces may come and go.
		return err
	}
	var busy error
	for _, bridge := range links {
		isPort := func(link netlink.Link) bool { return link.Attrs().MasterIndex == bridge.Attrs().Index }
		if bridge.Type() != "bridge" {
			continue
		}
		addresses, err := netlink.AddrList(bridge, netlink.FAMILY_ALL)
		if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
			return err
		}
		for _, address := range addresses {
			if !former.contain(address.IP) {
				continue
			}
			if slices.ContainsFunc(links, isPort) {
				busy = errors.Join(busy, fmt.Errorf("pods still use %s on %s", address.IPNet, bridge.Attrs().Name))
				continue
			}
			if err := netlink.AddrDel(bridge, &address); err != nil {
				return err
			}
			slog.Info(fmt.Sprintf("Removed the former Node's address %s from %s", address.IPNet, bridge.Attrs().Name))
		}
	}
	return busy
}

// leased returns the gateways' addresses in flannel's lease. Without one there are none.
func leased() (gateways []net.IP, err error) {
	lease, err := os.ReadFile(flannelLease)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.Lines(string(lease)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if gateway, _, err := net.ParseCIDR(value); err == nil && strings.HasSuffix(name, "_SUBNET") {
			gateways = append(gateways, gateway)
		}
	}
	return gateways, err
}

// Stray returns an address of flannel's bridge that is not in its lease, or nil.
func Stray() net.IP {
	gateways, _ := leased() // Without a lease nothing can be told.
	bridge, err := netlink.LinkByName(FlannelBridge)
	if len(gateways) == 0 || err != nil {
		return nil
	}
	addresses, _ := netlink.AddrList(bridge, netlink.FAMILY_ALL)
	for _, address := range addresses {
		if address.IP.IsGlobalUnicast() && !slices.ContainsFunc(gateways, address.Contains) {
			return address.IP
		}
	}
	return nil
}

func releaseLease(former ranges) error {
	gateways, err := leased()
	if slices.ContainsFunc(gateways, former.contain) {
		return os.Remove(flannelLease)
	}
	return err
}
