package carrier

import (
	"context"
	"net/url"
	"slices"
	"strings"
)

const apiServerPort = 6443

// followListener finds the unit that serves an endpoint on this machine, and what that one needs in turn.
func (s *search) followListener(ctx context.Context, at endpoint) {
	sockets := receiversAt(at)
	servers := s.processesWhere(func(p process) bool { return p.holdsAny(sockets) })
	carriers := s.unitsOf(servers, "listens on "+at.AddrPort.String())
	if s.add(carriers...); len(carriers) == 0 {
		s.gap("no unit was found that listens on %s", at.AddrPort)
		return
	}
	if at.protocol != tcp {
		return
	}

	// An API server also connects to kubelets and webhooks, which a departure does not wait for.
	if stores := servers[0].flag("--etcd-servers"); stores != "" {
		for store := range strings.SplitSeq(stores, ",") {
			if address, err := url.Parse(store); err == nil && address.Port() != "" {
				s.followHost(ctx, address.Hostname(), address.Port())
			}
		}
		return
	}

	// A balancer may serve other things too. Where the ports tell, only those of an API server count.
	// etcd needs all its peers, if it has any.
	isEtcd := servers[0].is("etcd")
	upstreams := slices.DeleteFunc(connectionsOf(servers), func(to endpoint) bool { return to.protocol != tcp })
	isOther := func(to endpoint) bool { return to.Port() != at.Port() && to.Port() != apiServerPort }
	if likely := slices.DeleteFunc(slices.Clone(upstreams), isOther); len(likely) > 0 && !isEtcd {
		upstreams = likely
	}
	for _, upstream := range upstreams {
		s.follow(ctx, upstream)
	}
	if len(upstreams) == 0 && !isEtcd {
		s.gap("%s has no connection that shows where it forwards to", carriers[0].Unit)
	}
}
