package guard

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"slipway/internal/dns/resolvconf"
)

var ours = netip.MustParseAddr("10.96.0.10")

// directives returns a file without its comment lines.
func directives(text string) string {
	return strings.Join(slices.DeleteFunc(slices.Collect(strings.Lines(text)), func(line string) bool { return line[0] == '#' }), "")
}

func TestOursGoesFirstAndTheRestStays(t *testing.T) {
	for name, c := range map[string]struct{ provider, want string }{
		"search and options": {
			"search a.test\nnameserver 192.0.2.1\noptions ndots:2",
			"search a.test\nnameserver 10.96.0.10\nnameserver 192.0.2.1\noptions ndots:2",
		},
		"three servers, one repeated": {
			"nameserver 192.0.2.1\nnameserver 192.0.2.1\nnameserver fe80::1%eth0\nnameserver 192.0.2.3\n",
			"nameserver 10.96.0.10\nnameserver 192.0.2.1\nnameserver fe80::1%eth0\n",
		},
		"ours last": {"nameserver 192.0.2.1\nnameserver 10.96.0.10\n", "nameserver 10.96.0.10\nnameserver 192.0.2.1\n"},
		"what glibc would skip": {
			"\ufeffnameserver 192.0.2.1\r\n  nameserver 192.0.2.2#why\nsearch a.test\r\n",
			"nameserver 10.96.0.10\nnameserver 192.0.2.1\nnameserver 192.0.2.2\nsearch a.test\n",
		},
		"no server":    {"search a.test\n", "search a.test\n"},
		"a bad server": {"nameserver dns.test\n", "nameserver dns.test\n"},
	} {
		require.Equal(t, c.want, directives(Options{Nameserver: ours}.guarded(content{c.provider, true}).text), name)
	}
}

func TestAFileThatIsRightAlreadyIsLeftAlone(t *testing.T) {
	provider := content{"# Theirs\nnameserver 10.96.0.10\nnameserver\t192.0.2.1 # first\n", true}
	require.Equal(t, provider, Options{Nameserver: ours}.guarded(provider))
}

func TestAnIgnoredServerIsNoUpstream(t *testing.T) {
	options := Options{Nameserver: netip.MustParseAddr("127.0.0.1"), Ignore: []netip.Addr{ours}}
	guarded := options.guarded(content{"nameserver 10.96.0.10\nnameserver 192.0.2.1\n", true})
	require.Equal(t, "nameserver 127.0.0.1\nnameserver 192.0.2.1\n", directives(guarded.text))
}

func TestTheProvidersEditsOfOurVersionAreKept(t *testing.T) {
	guarded := Options{Nameserver: ours}.guarded(content{"nameserver 192.0.2.1\n", true}).text
	require.Equal(t, "nameserver 192.0.2.1\nsearch a.test\n", original(content{guarded + "search a.test\n", true}).text)
	replaced := strings.Replace(guarded, ours.String(), "192.0.2.2", 1)
	require.Equal(t, "nameserver 192.0.2.2\nnameserver 192.0.2.1\n", original(content{replaced, true}).text)
}

func requireSafeEdit(t *testing.T, text string, fallback bool) {
	options, provider := Options{Nameserver: ours}, content{text, true}
	if fallback {
		options.Fallback = []netip.Addr{netip.MustParseAddr("192.0.2.53")}
	}
	guarded := options.guarded(provider)
	require.Equal(t, provider, original(guarded))
	before, after := resolvconf.Parse(text), resolvconf.Parse(guarded.text)
	require.Equal(t, before.Search, after.Search, "%q", text)
	require.Equal(t, before.Options, after.Options, "%q", text)
	if upstreams := options.upstreams(provider); len(upstreams) == 0 {
		require.Equal(t, provider, guarded)
	} else {
		require.Equal(t, append([]netip.Addr{ours}, upstreams[:min(2, len(upstreams))]...), after.Nameservers, "%q", text)
	}
}

func TestEveryEditIsSafeAndCanBeUndone(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	for round := range 3000 {
		var text string
		for range random.IntN(7) {
			text += pick("", "", "", " ", "\ufeff", "#") + pick("nameserver 10.96.0.10", "nameserver 192.0.2.1", "nameserver ::2",
				"nameserver fe80::1%eth0", "nameserver x", "search a.test", "options edns0", "") + pick("\n", "\n", "\r\n", " ;x\n", "")
		}
		requireSafeEdit(t, text, round%2 == 0)
	}
}

func FuzzEdit(f *testing.F) {
	f.Add("\ufeffnameserver 192.0.2.1\r\nnameserver 10.96.0.10\nsearch a.test", true)
	f.Fuzz(func(t *testing.T, text string, fallback bool) {
		requireSafeEdit(t, strings.ReplaceAll(text, "slipway", ""), fallback)
	})
}
