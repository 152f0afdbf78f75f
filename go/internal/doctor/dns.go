package doctor

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"slipway/internal/dns/resolvconf"
	"slipway/internal/host/textfile"
)

const (
	hostResolvConf = "/etc/resolv.conf"
	routeRemedy    = "set services.slipway.dns.enable, which sends only the cluster's names to cluster DNS"
)

var resolvedStub = netip.MustParseAddr("127.0.0.53")

func (e *exam) isClusterDNS(server netip.Addr) bool {
	return slices.Contains(e.kubeletConfig.ClusterDNS, server.String())
}

func (e *exam) checkDNS(ctx context.Context) {
	if !e.kubeletConfig.known {
		e.skip("without kubelet's configuration, cluster DNS is unknown")
		return
	}
	host, err := resolvconf.Read(hostResolvConf)
	if err != nil {
		e.fault("repair it", "the node cannot resolve a registry's name: %v", err)
		return
	}
	var upstreams []netip.Addr
	for _, server := range host.Used() {
		upstreams = append(upstreams, behind(server)...)
	}
	switch {
	case len(upstreams) > 0 && !slices.ContainsFunc(upstreams, func(server netip.Addr) bool { return !e.isClusterDNS(server) }):
		e.fault(routeRemedy, "cluster DNS is the node's only resolver, so a fresh node cannot pull the image of cluster DNS")
	case len(upstreams) > 0 && e.isClusterDNS(upstreams[0]):
		e.warn(routeRemedy, "cluster DNS is asked first for every name, so each lookup waits for a timeout while it is down")
	}

	forPods := *cmp.Or(e.kubeletConfig.ResolvConf, new(hostResolvConf))
	const remedy = "give kubelet a resolvConf with only the upstream servers"
	if config, err := resolvconf.Read(e.kubelet.file(forPods)); err != nil && forPods != "" {
		e.fault(remedy, "kubelet can start no pod without its resolv.conf: %v", err)
	} else if i := slices.IndexFunc(config.Used(), func(server netip.Addr) bool { return resolvconf.IsLocal(server) || e.isClusterDNS(server) }); i >= 0 {
		e.fault(remedy, "kubelet gives pods %s, whose server %s makes CoreDNS forward to itself", forPods, config.Used()[i])
	}
	e.checkClusterRoute(ctx, host.Used())
}

// behind returns the servers that a local resolver sends outside names to, or else the server itself.
func behind(server netip.Addr) (upstreams []netip.Addr) {
	read := func(file string) {
		config, _ := resolvconf.Read(file) // Without it the resolver has no such upstream either.
		upstreams = append(upstreams, slices.DeleteFunc(config.Nameservers, resolvconf.IsLocal)...)
	}
	if server == resolvedStub {
		read("/run/systemd/resolve/resolv.conf")
		return upstreams
	}
	dnsmasq := findProcess("dnsmasq")
	if !resolvconf.IsLocal(server) || dnsmasq.pid == 0 {
		return []netip.Addr{server}
	}
	text, _ := textfile.Read(dnsmasq.file(cmp.Or(dnsmasq.flag("C", "conf-file"), "/etc/dnsmasq.conf")))
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if address, err := netip.ParseAddr(value); key == "server" && err == nil {
			upstreams = append(upstreams, address)
		} else if key == "resolv-file" {
			read(value)
		}
	}
	return upstreams
}

// checkClusterRoute asks for a name that every cluster has, if a registry's name depends on that route.
func (e *exam) checkClusterRoute(ctx context.Context, servers []netip.Addr) {
	domain := e.kubeletConfig.ClusterDomain
	i := slices.IndexFunc(e.registries, func(name string) bool { return strings.Contains(name, "."+domain) })
	if i < 0 || len(servers) == 0 || len(e.kubeletConfig.ClusterDNS) == 0 {
		return
	}
	name := "kubernetes.default.svc." + domain + "."
	if err := lookUp(ctx, servers[0].String(), name); err == nil {
		return
	} else if failure, ok := errors.AsType[*net.DNSError](err); (ok && failure.IsNotFound) || lookUp(ctx, e.kubeletConfig.ClusterDNS[0], name) == nil {
		e.fault(routeRemedy, "the node's first resolver, %s, does not know the cluster's names, which the registry %s needs", servers[0], e.registries[i])
		return
	}
	e.warn("see to cluster DNS", "cluster DNS does not answer now, so nothing can be pulled from %s", e.registries[i])
}

func lookUp(ctx context.Context, server, name string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	resolver := net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(server, "53"))
	}}
	_, err := resolver.LookupHost(ctx, name)
	return err
}
