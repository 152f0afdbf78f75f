package scenarios

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// staticAddress is NixOS's unit for the address that tests/nix/hosts/common gives a host.
const staticAddress = "network-addresses-eth0.service"

// requireOutlastRuntime checks that a shutdown stopped the units, and only once containerd had gone.
func requireOutlastRuntime(t *testing.T, journal lab.Journal, units ...string) {
	t.Helper()
	for _, unit := range units {
		journal.From(t, lab.Begun).RequireOrder(t, `systemd: Stopped containerd\.service`, `systemd: Stopp(ing|ed) `+regexp.QuoteMeta(unit))
	}
}

// requireCleanReboot reboots a node that runs web and agent, and whose network the units carry.
func requireCleanReboot(t *testing.T, l *lab.Lab, units ...string) {
	t.Helper()
	before := l.WaitForReady(t)
	l.Node.Reboot(t, "systemctl reboot")
	journal := l.Node.Journal(t, -1)
	requireCleanDeparture(t, journal)
	requireOutlastRuntime(t, journal, units...)
	assert.NotEqual(t, before.UID, waitForSchedulable(t, l).UID)
}

func joinWithLease(t *testing.T, host string) *lab.Lab {
	t.Helper()
	l := lab.New(t)
	l.ServeLease(t)
	l.Boot(t, host, lab.GuestOptions{})
	l.WaitForReady(t)
	return l
}

func TestRebootWithDhcpcd(t *testing.T) {
	if !lab.Attached() {
		t.Skip("the guest has neither dhcpcd nor the users that NixOS's unit needs: tests/nix/vm runs this")
	}
	l := joinWithLease(t, "dhcpcd")
	l.Deploy(t, web, agent)
	require.Contains(t, l.Node.Run(t, "ls /sys/class/net"), "veth")
	requireCleanReboot(t, l, "dhcpcd.service")

	log := l.Node.Run(t, "journalctl --boot=-1 --unit=dhcpcd --output=cat")
	assert.Contains(t, log, "eth0: leased 192.168.1.2")
	assert.NotRegexp(t, `(veth\w+|cni0): `, log)
}

func TestRebootWithNetworkd(t *testing.T) {
	l := joinWithLease(t, "networkd")
	l.Deploy(t, web, agent)
	l.Node.Until(t, "! networkctl list --no-legend --no-pager | grep pending") // networkd waits for udev.
	links := l.Node.Run(t, "networkctl list --no-legend --no-pager 'veth*' cni0")
	assert.Regexp(t, `^(.* unmanaged\s*){4}$`, links)

	// A CNI plugin's route and rule, which networkd would by default remove as it starts.
	l.Node.Run(t, "ip route add 10.244.9.0/24 via "+lab.ControlPlaneAddress+" && ip rule add to 10.244.9.0/24 table 9")
	l.Node.Run(t, "systemctl restart systemd-networkd")
	l.Node.Until(t, "networkctl list --no-legend --no-pager eth0 | grep 'routable *configured'")
	assert.NotEmpty(t, l.Node.Run(t, "ip route show 10.244.9.0/24"))
	assert.Contains(t, l.Node.Run(t, "ip rule"), "10.244.9.0/24")

	requireCleanReboot(t, l, "systemd-networkd.service")
}

func TestRebootWithStackedInterfaces(t *testing.T) {
	l := lab.Join(t, "stacked")
	l.Deploy(t, web, agent)
	require.Contains(t, l.Node.Run(t, "ip route show default"), "dev br0")
	requireCleanReboot(t, l, "network-addresses-br0.service", "br0-netdev.service", "bond0-netdev.service", staticAddress)
}
