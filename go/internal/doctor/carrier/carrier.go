// Package carrier finds the units that carry this machine's traffic to a server. It goes by what the
// kernel, the running processes and the units' own commands show, and sends nothing to the server.
package carrier

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
)

const lookupTimeout = 5 * time.Second

// Unit is a service that is active.
type Unit struct {
	Name string
	// Start and Stop are its commands, each a program with its arguments.
	Start, Stop [][]string
	// Environment has NAME=value entries, and so have the EnvironmentFiles.
	Environment, EnvironmentFiles []string
	BindsTo                       []string
}

// Machine is what only systemd can tell.
type Machine struct {
	Units []Unit
	// UnitOf returns the unit of a process, or nothing.
	UnitOf func(pid int) string
	// Root is put before the paths of the network managers' state. Only tests set it.
	Root string
}

// Carrier is a unit that the traffic depends on.
type Carrier struct {
	Unit string
	// Evidence goes on from the unit's name, as in "holds the tunnel device tun0".
	Evidence string
	// TakesDown is false for a unit that sets something up, and leaves it so when it stops.
	TakesDown bool
}

// Result is what a search found.
type Result struct {
	Carriers []Carrier
	// Gaps say for which parts of the way no carrier could be told.
	Gaps []string
}

// search is one walk from a server down to the machine's own interfaces.
type search struct {
	Machine
	Result
	links     []netlink.Link
	processes []process
	scripts   []script
	// visited keeps a tunnel or a balancer that leads back to itself from being followed for ever.
	visited map[string]bool
}

// Find returns the carriers of TCP connections to a host, which is a name or an address.
func Find(ctx context.Context, machine Machine, host, port string) Result {
	s := &search{Machine: machine, processes: listProcesses(), visited: map[string]bool{}}
	for _, unit := range machine.Units {
		s.scripts = append(s.scripts, readScript(unit))
	}
	var err error
	if s.links, err = netlink.LinkList(); err != nil {
		s.gap("the kernel does not list its interfaces: %v", err)
	} else {
		s.followHost(ctx, host, port)
	}
	return s.Result
}

// followHost follows every address of a host, and the way to the name servers that had to be asked.
func (s *search) followHost(ctx context.Context, host, port string) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		s.gap("%q is no port of %s", port, host)
		return
	}
	addresses, servers, err := resolve(ctx, host)
	for _, server := range servers {
		s.follow(ctx, endpoint{server, udp})
	}
	if err != nil {
		s.gap("%s cannot be resolved, so the default route was checked instead", host)
		s.followDefaultRoutes(ctx)
		return
	}
	// A name often has an address of a family that this machine lacks.
	if routed := slices.DeleteFunc(slices.Clone(addresses), isUnrouted); len(routed) > 0 {
		addresses = routed
	}
	for _, address := range addresses {
		s.follow(ctx, endpoint{netip.AddrPortFrom(address, uint16(number)), tcp})
	}
}

// resolve returns a host's addresses, and the name servers that were asked for them.
func resolve(ctx context.Context, host string) (addresses []netip.Addr, servers []netip.AddrPort, err error) {
	if address, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{address.Unmap()}, nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var mutex sync.Mutex
	var asked []netip.AddrPort
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, server string) (net.Conn, error) {
		if address, err := netip.ParseAddrPort(server); err == nil {
			mutex.Lock()
			asked = append(asked, address)
			mutex.Unlock()
		}
		return new(net.Dialer).DialContext(ctx, network, server)
	}}
	addresses, err = resolver.LookupNetIP(ctx, "ip", host)
	for i := range addresses {
		addresses[i] = addresses[i].Unmap()
	}
	mutex.Lock()
	defer mutex.Unlock()
	return addresses, slices.Clone(asked), err
}

// firstVisit reports whether the search has not been at a place before.
func (s *search) firstVisit(place ...any) bool {
	key := fmt.Sprintln(place...)
	first := !s.visited[key]
	s.visited[key] = true
	return first
}

// add notes carriers. A unit is listed once, with the first evidence that it takes something down.
func (s *search) add(carriers ...Carrier) {
	for _, carrier := range carriers {
		switch i := slices.IndexFunc(s.Carriers, func(known Carrier) bool { return known.Unit == carrier.Unit }); {
		case i < 0:
			s.Carriers = append(s.Carriers, carrier)
		case carrier.TakesDown && !s.Carriers[i].TakesDown:
			s.Carriers[i] = carrier
		}
	}
}

// unitsOf returns the units of processes whose end would cut the way.
func (s *search) unitsOf(processes []process, evidence string) (carriers []Carrier) {
	for _, process := range processes {
		if unit := s.UnitOf(process.pid); unit != "" {
			carriers = append(carriers, Carrier{unit, evidence, true})
		}
	}
	return carriers
}

func (s *search) gap(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(s.Gaps, text) {
		s.Gaps = append(s.Gaps, text)
	}
}
