package scenarios

import (
	"fmt"
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// These agree with tests/nix/hosts/dns*.
const (
	clusterDNSAddress = "10.96.0.10"
	providerAddress   = lab.ControlPlaneAddress
	vpnDNSAddress     = "192.168.7.53"
	silentAddress     = "192.168.9.9"

	outsideName  = "registry.example.test"
	clusterName  = "registry.gitlab.svc.cluster.local"
	upstreamFile = "/run/slipway-dns/upstream.conf"
)

func startProviderDNS(t testing.TB) *lab.Process {
	return lab.StartNameserver(t, providerAddress, map[string]string{
		"*.example.test": providerAddress, "silent.example.test": silentAddress, "printer.lan.test": "192.168.1.9",
	})
}

func startClusterDNS(t testing.TB) *lab.Process {
	return lab.StartNameserver(t, clusterDNSAddress, map[string]string{
		clusterName:                            providerAddress,
		"db.svc.clusterset.local":              "10.96.0.77",
		"kubernetes.default.svc.cluster.local": "10.96.0.1",
	})
}

func startVPNDNS(t testing.TB) *lab.Process {
	return lab.StartNameserver(t, vpnDNSAddress, map[string]string{"*.corp.test": "192.168.7.1", outsideName: providerAddress})
}

// resolvconfAdd is the command with which dhcpcd, a VPN and Tailscale hand over their servers.
func resolvconfAdd(arguments string, lines ...string) string {
	return fmt.Sprintf("printf '%%s\\n' '%s' | resolvconf %s", strings.Join(lines, "' '"), arguments)
}

// lookupCommand asks glibc. It prints the address, and fails without one.
func lookupCommand(name string) string {
	return "set -- $(getent -A ahostsv4 " + name + "); test -n \"$1\" && echo $1"
}

func nameserversIn(text string) (servers []string) {
	for line := range strings.Lines(text) {
		if server, ok := strings.CutPrefix(line, "nameserver "); ok {
			servers = append(servers, strings.TrimSpace(server))
		}
	}
	return servers
}

// resolvingHost is a host's name resolution between a provider's resolver and cluster DNS.
type resolvingHost struct {
	*lab.Chroot
	provider, cluster, dnsmasq *lab.Process
}

func startResolvingHost(t testing.TB, host string) *resolvingHost {
	lab.AddAddresses(t, providerAddress, clusterDNSAddress, vpnDNSAddress)
	h := &resolvingHost{Chroot: lab.NewChroot(t, lab.Rendered(t, host)), provider: startProviderDNS(t), cluster: startClusterDNS(t)}
	h.Run(t, h.UnitCommand(t, "network-local-commands"))
	if host == "dns" {
		h.Run(t, resolvconfAdd("-m 1000 -a eth0.dhcp", "search lan.test", "nameserver "+providerAddress))
		h.startDnsmasq(t)
	}
	return h
}

func (h *resolvingHost) startDnsmasq(t testing.TB) {
	h.dnsmasq = lab.Start(t, h.Command(h.UnitCommand(t, "dnsmasq")+" --log-facility=-"))
	h.dnsmasq.WaitForLog(t, "reading "+upstreamFile)
}

func (h *resolvingHost) lookup(name string) string {
	address, _ := h.Try(lookupCommand(name))
	return address
}

func (h *resolvingHost) waitForName(t testing.TB, name, address string) {
	t.Helper()
	lab.Eventually(t, time.Minute, name+" to be "+address, func() bool { return h.lookup(name) == address })
}

func (h *resolvingHost) servers(t testing.TB, path string) []string {
	return nameserversIn(lab.ReadFile(t, h.Path(path)).Text)
}

func TestDNSRoutesBySuffix(t *testing.T) {
	h := startResolvingHost(t, "dns")
	require.Equal(t, []string{"127.0.0.1", providerAddress}, h.servers(t, "/etc/resolv.conf"))
	require.Equal(t, []string{providerAddress}, h.servers(t, upstreamFile))

	t.Run("each name goes to one server only, even if the lease says otherwise", func(t *testing.T) {
		h.Run(t, resolvconfAdd("-a eth1.dhcp", "search svc.cluster.local", "nameserver "+clusterDNSAddress, "nameserver "+providerAddress))
		defer h.Run(t, "resolvconf -d eth1.dhcp")
		require.Equal(t, []string{providerAddress}, h.servers(t, upstreamFile))
		require.NotContains(t, h.Run(t, "cat /run/slipway-dns/split.conf"), "cluster.local")

		require.Equal(t, providerAddress, h.lookup(clusterName))
		require.Equal(t, "10.96.0.77", h.lookup("db.svc.clusterset.local"))
		require.Empty(t, h.lookup("absent.svc.cluster.local."))
		require.Equal(t, providerAddress, h.lookup(outsideName))
		require.Equal(t, "192.168.1.9", h.lookup("printer"), "the lease's search domain holds")
		require.Empty(t, h.lookup("absent.test."))
		h.provider.WaitForLog(t, "absent.test")
		require.NotContains(t, h.provider.Log(), ".local")
		require.NotContains(t, h.cluster.Log(), ".test")
	})

	t.Run("a VPN's split DNS keeps working", func(t *testing.T) {
		startVPNDNS(t)
		for arguments, upstreams := range map[string][]string{
			"-p -a vpn":      {providerAddress},                // For its own domain only.
			"-m 0 -a vpn":    {vpnDNSAddress, providerAddress}, // Before the others.
			"-m 0 -x -a vpn": {vpnDNSAddress},                  // In place of the others, as Tailscale does.
		} {
			h.Run(t, resolvconfAdd(arguments, "search corp.test", "nameserver "+vpnDNSAddress))
			h.dnsmasq.Signal(syscall.SIGHUP) // As slipway-dns-split does, which TestDNSColdNode runs.
			require.Equal(t, upstreams, h.servers(t, upstreamFile), arguments)
			h.waitForName(t, "wiki.corp.test", "192.168.7.1")
			require.Equal(t, providerAddress, h.lookup(outsideName), arguments)
			require.Equal(t, providerAddress, h.lookup(clusterName), arguments)
			require.NotContains(t, h.Run(t, "resolvconf -l"), "127.0.0.1", "Tailscale would take it for its upstream, and loop")

			h.Run(t, "resolvconf -d vpn")
			h.dnsmasq.Signal(syscall.SIGHUP)
			h.waitForName(t, "other.example.test", providerAddress)
			h.waitForName(t, "wiki.corp.test", "")
		}
	})

	// With one attempt and dnsmasq alone, a lookup that dnsmasq drops fails, and is not merely slow.
	requireDnsmasqAnswers := func() {
		defer h.Install(t, lab.Files{"/etc/resolv.conf": lab.ReadFile(t, h.Path("/etc/resolv.conf"))})
		h.Install(t, lab.Files{"/etc/resolv.conf": {Text: "nameserver 127.0.0.1\noptions attempts:1\n"}})
		require.Equal(t, providerAddress, h.lookup(outsideName))
	}

	t.Log("cluster DNS is silent, with more questions waiting for it than dnsmasq will hold")
	h.cluster.Suspend(t)
	flood, err := net.Dial("udp", "127.0.0.1:53")
	require.NoError(t, err)
	defer flood.Close()
	for i := range 200 {
		_, err := fmt.Fprintf(flood, "\x00%c\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00\x03%03d\x07cluster\x05local\x00\x00\x01\x00\x01", i%128, i)
		require.NoError(t, err)
		time.Sleep(time.Millisecond)
	}
	h.dnsmasq.WaitForLog(t, "Maximum number of concurrent DNS queries")
	requireDnsmasqAnswers()
	require.Empty(t, h.lookup(clusterName))
	h.cluster.Signal(syscall.SIGCONT)
	h.waitForName(t, clusterName, providerAddress)

	t.Log("a retry leaves from a new port, past any stale connection-tracking entry")
	h.cluster.Suspend(t)
	for range 3 {
		require.Empty(t, h.lookup("retried.cluster.local."))
	}
	h.cluster.Signal(syscall.SIGCONT)
	source := regexp.MustCompile(`:(\d+) - \d+ "A IN retried`)
	lab.Eventually(t, 20*time.Second, "retries from different ports", func() bool {
		seen := source.FindAllStringSubmatch(h.cluster.Log(), -1)
		return len(seen) > 1 && seen[0][1] != seen[1][1]
	})

	t.Log("cluster DNS refuses")
	h.cluster.Kill()
	requireDnsmasqAnswers()
	require.Empty(t, h.lookup(clusterName))
	startClusterDNS(t)
	h.waitForName(t, clusterName, providerAddress)

	t.Log("dnsmasq is dead")
	h.dnsmasq.Kill()
	require.Equal(t, providerAddress, h.lookup(outsideName))
	h.startDnsmasq(t)
	require.Equal(t, providerAddress, h.lookup(clusterName))
}

func TestDNSPlainFormNeedsNoLocalResolver(t *testing.T) {
	h := startResolvingHost(t, "dns-plain")
	require.Equal(t, []string{clusterDNSAddress, providerAddress}, h.servers(t, "/etc/resolv.conf"))
	require.Equal(t, providerAddress, h.lookup(clusterName))
	h.cluster.Suspend(t)
	require.Equal(t, providerAddress, h.lookup(outsideName))
	h.cluster.Kill()

	forwardTo := func(file string) *lab.Process {
		return lab.StartCoreDNS(t, clusterDNSAddress, "loop\nforward . "+h.Path(file)+" {\npolicy sequential\n}")
	}
	t.Log("given the host's file, CoreDNS forwards to itself")
	looping := forwardTo("/etc/resolv.conf")
	require.NotZero(t, looping.Wait(t))
	require.Contains(t, looping.Log(), "plugin/loop: Loop")

	t.Log("given kubelet's, its probe for loops reaches the provider")
	probes := strings.Count(h.provider.Log(), "HINFO")
	sound := forwardTo(upstreamFile)
	lab.Eventually(t, time.Minute, "the probe", func() bool { return strings.Count(h.provider.Log(), "HINFO") > probes })
	require.Equal(t, providerAddress, h.lookup("forwarded.example.test"))
	sound.WaitForLog(t, "forwarded.example.test")
}
