package scenarios

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// BenchmarkDNSLookup times glibc's lookups of new names by the rendered configuration, each beside a lookup
// that asks the provider directly. added-ms is the difference between the medians.
func BenchmarkDNSLookup(b *testing.B) {
	states := map[string]func(*testing.B, *resolvingHost){
		"up":           func(*testing.B, *resolvingHost) {},
		"refusing":     func(_ *testing.B, h *resolvingHost) { h.cluster.Kill() },
		"silent":       func(b *testing.B, h *resolvingHost) { h.cluster.Suspend(b) },
		"dnsmasq-dead": func(_ *testing.B, h *resolvingHost) { h.dnsmasq.Kill() },
	}
	const outside, inside = "%d.example.test", "%d.svc.cluster.local"
	for _, c := range []struct{ name, host, state, pattern, answer string }{
		{"dnsmasq/outside", "dns", "up", outside, providerAddress},
		{"dnsmasq/outside", "dns", "refusing", outside, providerAddress},
		{"dnsmasq/outside", "dns", "silent", outside, providerAddress},
		{"dnsmasq/outside", "dns", "dnsmasq-dead", outside, providerAddress},
		{"dnsmasq/cluster", "dns", "refusing", inside + ".", ""},
		{"dnsmasq/cluster", "dns", "silent", inside + ".", ""},
		{"plain/outside", "dns-plain", "refusing", outside, providerAddress},
		{"plain/outside", "dns-plain", "silent", outside, providerAddress},
	} {
		b.Run(c.name+"/"+c.state, func(b *testing.B) {
			h := startResolvingHost(b, c.host)
			direct := &resolvingHost{Chroot: lab.NewChroot(b, lab.Files{"/etc/resolv.conf": {Text: "nameserver " + providerAddress}})}
			states[c.state](b, h)
			times := map[*resolvingHost][]time.Duration{}
			for i := 0; b.Loop(); i++ {
				for _, host := range []*resolvingHost{h, direct} {
					start := time.Now()
					answer := host.lookup(fmt.Sprintf(c.pattern, i))
					times[host] = append(times[host], time.Since(start))
					require.Equal(b, c.answer, answer)
				}
			}
			median := func(host *resolvingHost) float64 {
				slices.Sort(times[host])
				return times[host][len(times[host])/2].Seconds() * 1000
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(h)-median(direct), "added-ms")
		})
	}
}

// BenchmarkDNSGuardRepair times the guard from the provider's write to the repaired file.
func BenchmarkDNSGuardRepair(b *testing.B) {
	g := startGuard(b, lab.WriteFile(b, b.TempDir()+"/resolv.conf", nil))
	var longest time.Duration
	for i := 0; b.Loop(); i++ {
		start, server := time.Now(), fmt.Sprint("192.0.2.", 1+i%2)
		lab.WriteFile(b, g.file, []byte("nameserver "+server+"\n"))
		g.waitForServers(b, clusterDNSAddress, server)
		longest = max(longest, time.Since(start))
	}
	b.ReportMetric(longest.Seconds()*1000, "longest-ms")
}
