package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

// The container shares the lab's network and may not change it, so its units' commands fail, and are
// allowed to. Nothing answers on that link, as with an API server that is down.
func TestDoctorFollowsTheRouteToTheAPIServer(t *testing.T) {
	m := newMachine(t)
	for _, command := range []string{
		"link add up0 type veth peer name up0-wire", "link set up0 up", "link set up0-wire up",
		"address add 198.51.100.2/24 dev up0", "address add 2001:db8::2/64 dev up0 nodad",
	} {
		lab.MustRun(t, "ip", strings.Fields(command)...)
	}
	defer lab.MustRun(t, "ip", "link", "delete", "up0")

	const units = "/etc/systemd/system/"
	oneshot := "[Service]\nType=oneshot\nRemainAfterExit=yes\nEnvironment=LINK=up0\n"
	m.container.Install(t, lab.Files{
		"/etc/hosts":               {Text: "2001:db8::1 api.example.org\n"},
		"/opt/down":                {Text: "#!/bin/sh\nip -6 address flush dev \"$LINK\"\n"},
		units + "four.service":     {Text: oneshot + "ExecStart=-ip address add 198.51.100.2/24 dev ${LINK}\nExecStop=-ip address del 198.51.100.2/24 dev ${LINK}\n"},
		units + "six.service":      {Text: oneshot + "ExecStart=true\nExecStop=-/opt/down\n"},
		units + "balancer.socket":  {Text: "[Socket]\nListenStream=127.0.0.9:6443\n"},
		units + "balancer.service": {Text: "[Service]\nType=exec\nExecStart=/usr/lib/systemd/systemd-socket-proxyd " + strings.TrimPrefix(m.Server, "https://") + "\n"},
		units + "etcd.service":     {Text: oneshot + "ExecStart=true\n"},
	})
	m.boot()
	m.container.Run(t, "systemctl start four six balancer.socket balancer")

	doctor := func(cluster string) string {
		t.Helper()
		m.container.Install(t, lab.Files{"/kubeconfig": {Text: "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n" +
			"clusters: [{name: c, cluster: {" + cluster + "}}]\n"}})
		return m.container.Try(t, "slipway doctor --kubeconfig=/kubeconfig").Stdout
	}
	unordered := func(report string) (names []string) {
		for line := range strings.Lines(report) {
			if before, _, found := strings.Cut(line, " can stop before scuttle-clear-pods.service"); found {
				names = append(names, strings.TrimPrefix(before, "fault order: "))
			}
		}
		return names
	}
	const four, unrouted = `server: "https://198.51.100.1:6443"`, `server: "https://203.0.113.1"`

	report := doctor(four)
	assert.Equal(t, []string{"four.service"}, unordered(report))
	assert.Contains(t, report, "fault order: four.service can stop before scuttle.service, which then cannot reach the API server to drain. "+
		"It runs 'ip address del 198.51.100.2/24 dev up0' when it stops\n"+
		`    remedy: set services.slipway.scuttle.networkUnits."four.service" = true, or give scuttle.service After=four.service`)
	assert.NotContains(t, report, "not checked, route")

	assert.Equal(t, []string{"six.service"}, unordered(doctor(`server: "https://api.example.org"`)))
	assert.Equal(t, []string{"balancer.service"}, unordered(doctor(`server: "https://127.0.0.9:6443"`)))
	assert.Equal(t, []string{"four.service"}, unordered(doctor(unrouted+`, proxy-url: "http://198.51.100.1:3128"`)))

	report = doctor(unrouted)
	assert.Empty(t, unordered(report))
	assert.Contains(t, report, "not checked, route: the kernel has no route to 203.0.113.1")

	// The proxy that counts is the daemon's, and not that of whoever runs doctor.
	m.container.Install(t, lab.Files{units + "scuttle.service.d/proxy.conf": {Text: "[Service]\nEnvironment=https_proxy=http://api.example.org:3128\n"}})
	m.container.Run(t, "systemctl daemon-reload && systemctl restart scuttle")
	assert.Equal(t, []string{"six.service"}, unordered(doctor(unrouted)))

	// The remedy works, also by way of another unit. A well-known unit counts wherever the route leads.
	m.container.Install(t, lab.Files{units + "slipway-network.target.d/six.conf": {Text: "[Unit]\nAfter=six.service\n"}})
	m.container.Run(t, "systemctl daemon-reload && systemctl start etcd")
	assert.Equal(t, []string{"etcd.service"}, unordered(doctor(unrouted)))
}
