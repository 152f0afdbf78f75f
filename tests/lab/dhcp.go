package lab

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// ServeLease starts a DHCP server with one address, the first node's, for whichever card asks.
func (l *Lab) ServeLease(t testing.TB) {
	t.Helper()
	dir := t.TempDir()
	settings := fmt.Appendf(nil, "interface %s\nstart %[2]s\nend %[2]s\nmax_leases 1\nlease_file %s\npidfile %s\n"+
		"option subnet 255.255.255.0\noption router %s\n",
		interfaceWith(t, ControlPlaneAddress), nodeAddress(1), WriteFile(t, filepath.Join(dir, "leases"), nil),
		filepath.Join(dir, "pid"), ControlPlaneAddress)
	server := Start(t, exec.Command(busybox(t), "udhcpd", "-f", WriteFile(t, filepath.Join(dir, "udhcpd.conf"), settings)))
	server.WaitForLog(t, "started")
}

func interfaceWith(t testing.TB, address string) string {
	t.Helper()
	links, err := net.Interfaces()
	require.NoError(t, err)
	for _, link := range links {
		addresses, err := link.Addrs()
		require.NoError(t, err)
		for _, own := range addresses {
			if strings.HasPrefix(own.String(), address+"/") {
				return link.Name
			}
		}
	}
	t.Fatalf("no interface has the address %s", address)
	return ""
}
