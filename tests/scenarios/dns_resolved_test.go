package scenarios

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// emptyRegistry has no image, and keeps the host name by which it was last asked.
func emptyRegistry(t *testing.T) *atomic.Value {
	listener, err := net.Listen("tcp", providerAddress+":5000")
	require.NoError(t, err)
	var asked atomic.Value
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Host)
		http.NotFound(w, r)
	}))
	require.NoError(t, server.Listener.Close())
	server.Listener = listener
	server.Start()
	t.Cleanup(server.Close)
	return &asked
}

func TestDNSWithResolved(t *testing.T) {
	if !lab.Attached() {
		t.Skip("the guest's systemd has no DNS delegates: tests/nix/vm runs this")
	}
	l := lab.New(t)
	lab.AddAddresses(t, clusterDNSAddress)
	provider, cluster := startProviderDNS(t), startClusterDNS(t)
	cluster.Suspend(t)
	l.Boot(t, "resolved", lab.GuestOptions{})
	l.WaitForReady(t)
	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }

	step("credentials are written once their secret arrives, and again after their unit is killed", func(t *testing.T) {
		const unit = "slipway-registry-auth.service"
		const written = "grep $(printf robot:first | base64) /etc/containerd/certs.d/" + privateRegistry + "/hosts.toml"
		assert.Equal(t, "failed", l.Node.Run(t, "systemctl is-failed "+unit))
		l.Node.Run(t, "echo robot:first >/secret && mv /secret "+registrySecret)
		l.Node.Until(t, written)

		l.Node.Install(t, lab.Files{"/run/systemd/system/" + unit + ".d/killed-once.conf": {
			Text: "[Service]\nExecStartPre=/bin/sh -c 'if mkdir /run/slipway-registries/killed; then kill -KILL $$$$; fi'\n",
		}})
		l.Node.Run(t, "systemctl daemon-reload && rm /run/slipway-registries/*.hosts.toml")
		l.Node.Run(t, "systemctl start --no-block "+unit)
		l.Node.Until(t, written)
		l.Node.Run(t, "test -d /run/slipway-registries/killed")
	})

	step("with cluster DNS silent, outside names resolve and a pod starts", func(t *testing.T) {
		assert.Equal(t, providerAddress, l.Node.Run(t, lookupCommand(outsideName)))
		l.Node.Run(t, "! { "+lookupCommand(clusterName)+"; }")
		l.Deploy(t, agent)
	})

	step("cluster names resolve once it answers, also for containerd", func(t *testing.T) {
		cluster.Signal(syscall.SIGCONT)
		assert.Equal(t, providerAddress, l.Node.Until(t, lookupCommand(clusterName)))
		asked := emptyRegistry(t)
		_, err := l.Node.Try(crictlCommand + "pull " + clusterName + ":5000/absent:lab")
		assert.ErrorContains(t, err, "not found")
		assert.Equal(t, clusterName+":5000", asked.Load())
	})

	step("CoreDNS would forward to the upstream alone", func(t *testing.T) {
		l.Kubectl(t, "run", "forwarder", "--image="+lab.Busybox, "--labels=app=forwarder",
			`--overrides={"spec": {"dnsPolicy": "Default"}}`, "--", "sleep", "1000000")
		l.WaitForPods(t, "app=forwarder", 1)
		assert.Equal(t, []string{providerAddress}, nameserversIn(l.Kubectl(t, "exec", "forwarder", "--", "cat", "/etc/resolv.conf")))
	})

	step("a deploy adds a domain", func(t *testing.T) {
		const name = "db.svc.clusterset.local"
		l.Node.Run(t, "! { "+lookupCommand(name)+"; }")
		l.Node.Switch(t, "resolved-clusterset")
		assert.Equal(t, "10.96.0.77", l.Node.Run(t, lookupCommand(name)))
	})

	step("each name went to one server only", func(t *testing.T) {
		assert.Contains(t, provider.Log(), outsideName)
		assert.NotContains(t, provider.Log(), "cluster.local")
		assert.NotContains(t, cluster.Log(), "example.test")
	})
	requireHealthy(t, l)
}
