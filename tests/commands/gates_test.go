package commands

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

// tryReboot returns what a reboot printed, and gives back the slot of one that went ahead.
func (n *node) tryReboot(goes bool, flags ...string) string {
	n.t.Helper()
	code := map[bool]int{false: 1}[goes]
	out := n.expect(code, "reboot", n.rebootFlags(append(flags, "--lock-timeout=1s")...)...)
	require.Equal(n.t, goes, n.rebooted(), out)
	if !goes {
		require.False(n.t, n.cordoned() || n.holdsSlot())
	}
	n.expect(0, "uncordon")
	n.expect(0, "lock release")
	return out
}

func (r *rig) controlPlanes(count int) (nodes []*node) {
	for range count {
		n := makeNodeIn(r.t, r.ControlPlane)
		r.Kubectl(r.t, "label", "node", n.name, "node-role.kubernetes.io/control-plane=")
		nodes = append(nodes, n)
	}
	return nodes
}

func TestAControlPlaneGoesOnlyIfTheReadyOnesAreAQuorum(t *testing.T) {
	r := newRig(t, "disruption")
	n := r.controlPlanes(1)[0]
	n.tryReboot(true)
	second := r.controlPlanes(1)[0]
	n.tryReboot(true)
	second.setReady("Unknown")
	assert.Contains(t, n.tryReboot(false), "etcd would have no quorum")

	r.controlPlanes(1)
	r.Kubectl(t, "label", "node", second.name, "slipway/ignore=true")
	assert.Contains(t, n.tryReboot(false), "it needs 2 of 3 control planes, and 1 would be left without "+second.name)
	assert.Contains(t, n.expect(1, "leave", "--force"), "nothing was changed, since etcd would have no quorum")
	assert.False(t, n.cordoned())

	r.controlPlanes(2)
	n.tryReboot(true)
	r.Kubectl(t, "label", "node", second.name, "slipway/ignore-")
	assert.Contains(t, n.tryReboot(false), "no slot to spare while "+second.name+" is not Ready")

	worker := makeNodeIn(t, r.ControlPlane)
	makeNodeIn(t, r.ControlPlane).setReady("False")
	worker.tryReboot(true)
	assert.Contains(t, worker.tryReboot(false, "--count-not-ready"), "the group default has no slot to spare")
	worker.tryReboot(true, "--count-not-ready", "--lock-slots=2")

	r.Kubectl(t, "patch", "clusterrole", "slipway:see-holders", "--type=json", "--patch", `[{"op": "replace", "path": "/rules/0/verbs", "value": ["get"]}]`)
	n.until("the first release's RBAC", func() bool {
		return lab.Run(t, "kubectl", "--kubeconfig", n.kubeconfig, "--cache-dir=", "get", "--raw", "/api/v1/nodes").Code != 0
	})
	assert.Contains(t, n.tryReboot(true), `warning: Going on without the gate "quorum", since this credential may not list Nodes`)
}

func TestEtcdIsAskedWhereItCanBeReached(t *testing.T) {
	r := newRig(t, "disruption")
	n, dir := r.controlPlanes(3)[0], t.TempDir()
	authority := lab.NewAuthority(t)
	server, client := authority.Server(t, "127.0.0.1"), authority.Client(t, "slipway")
	file := func(name string, content []byte) string { return lab.WriteFile(t, filepath.Join(dir, name), content) }
	ca := file("ca", authority.Cert)
	var clients, peers, initial []string
	for i := range 3 {
		clients, peers = append(clients, "https://127.0.0.1:"+lab.FreePort(t)), append(peers, "http://127.0.0.1:"+lab.FreePort(t))
		initial = append(initial, fmt.Sprint("m", i, "=", peers[i]))
	}
	var members []*lab.Process
	for i := range 3 {
		members = append(members, lab.Start(t, exec.Command(lab.Tool(t, "etcd"), "--name", fmt.Sprint("m", i), "--data-dir", t.TempDir(), "--unsafe-no-fsync",
			"--listen-client-urls", clients[i], "--advertise-client-urls", clients[i], "--listen-peer-urls", peers[i], "--initial-advertise-peer-urls", peers[i],
			"--initial-cluster", strings.Join(initial, ","), "--client-cert-auth", "--trusted-ca-file", ca,
			"--cert-file", file(fmt.Sprint("cert", i), server.Cert), "--key-file", file(fmt.Sprint("key", i), server.Key))))
	}
	for _, member := range members {
		member.WaitForLog(t, "serving client traffic securely")
	}
	flags := []string{
		"--etcd-endpoint", clients[0], "--etcd-ca-file", ca, "--etcd-cert-file", file("client", client.Cert), "--etcd-key-file", file("client-key", client.Key),
	}
	assert.NotContains(t, n.tryReboot(true, flags...), "warning")

	members[2].Kill() // Its Node stays Ready.
	assert.Contains(t, n.tryReboot(false, flags...), "it needs 2 of 3 etcd members, and 1 would be left without")
	assert.Contains(t, n.expect(1, "leave", append(slices.Clone(flags), "--force")...), "m2 (no answer at "+clients[2]+")")
	members[0].Kill()
	assert.Contains(t, n.tryReboot(true, flags...), "warning: Counting Ready control planes, since etcd cannot be asked")
}

func TestTheOnlyControlPlaneWaitsForAWorkersDrainAndThenGoesFirst(t *testing.T) {
	r := newRig(t, "disruption")
	controlPlane, draining, next := r.controlPlanes(1)[0], makeNodeIn(t, r.ControlPlane), makeNodeIn(t, r.ControlPlane)
	draining.blockedPod("db")
	blocked := draining.startBlocked("reboot", draining.rebootFlags()...)
	waiting := next.start("reboot", next.rebootFlags()...)
	waiting.WaitForLog(t, "for a slot")
	first := controlPlane.start("reboot", controlPlane.rebootFlags()...)
	first.WaitForLog(t, "held by "+draining.name)

	assert.Equal(t, 1, terminate(t, blocked))
	require.Zero(t, first.Wait(t))
	waiting.WaitForLog(t, "held by "+controlPlane.name)
	assert.False(t, next.cordoned())
	controlPlane.expect(0, "lock release")
	controlPlane.expect(0, "uncordon")
	assert.Zero(t, waiting.Wait(t))
	next.expect(0, "uncordon")

	draining.daemon("--shutdown-only")
	draining.startBlocked("drain")
	r.untilStatusSays("1 draining")
	require.True(t, controlPlane.rebooted())
	assert.Contains(t, controlPlane.tryReboot(false), "the drain of "+draining.name+" needs this node's API server")
}

func TestAGateIsCheckedAgainOnceTheSlotIsHeld(t *testing.T) {
	fleet := ownFleet(t, 2)
	holder, n := fleet[0], fleet[1]
	open := lab.WriteFile(t, filepath.Join(t.TempDir(), "open"), nil)
	holder.expect(0, "lock take")
	reboot := n.start("reboot", n.rebootFlags("--gate-command", "cat "+open)...)
	reboot.WaitForLog(t, "for a slot")
	require.NoError(t, os.Remove(open))
	holder.expect(0, "lock release")
	reboot.WaitForLog(t, `at the gate "command": "cat `+open+`" fails: exit status 1: cat:`)
	assert.False(t, n.cordoned() || n.holdsSlot())
	assert.Contains(t, n.expect(0, "status"), "waiting for gate command")
	lab.WriteFile(t, open, nil)
	assert.Zero(t, reboot.Wait(t))
	assert.True(t, n.rebooted())
}

func TestPrometheusAlertsHoldAReboot(t *testing.T) {
	n, dir, port := ownFleet(t, 1)[0], t.TempDir(), lab.FreePort(t)
	url := "--prometheus-url=http://admin:secret@127.0.0.1:" + port
	out := n.tryReboot(false, url)
	assert.Contains(t, out, "cannot ask Prometheus at http://admin:xxxxx@127.0.0.1")
	assert.NotContains(t, out, "secret")
	n.tryReboot(true, url, "--ignore-own-gates")

	lab.MustRun(t, "promtool", "check", "rules", checkout.Path("docs", "alerts.yaml"))
	rules := lab.WriteFile(t, filepath.Join(dir, "rules.yaml"), []byte(`groups: [{name: all, rules: [
  {alert: Watchdog, expr: vector(1)}, {alert: SlipwayRebootPending, expr: vector(1)},
  {alert: DiskFull, expr: vector(1)}, {alert: Soon, expr: vector(1), for: 1h}]}]`))
	config := lab.WriteFile(t, filepath.Join(dir, "config.yaml"), []byte("{global: {evaluation_interval: 1s}, rule_files: ["+rules+"]}"))
	lab.Start(t, exec.Command(lab.Tool(t, "prometheus"), "--config.file", config, "--storage.tsdb.path", dir+"/data", "--web.listen-address=127.0.0.1:"+port))
	n.until("the alerts", func() bool {
		return strings.Contains(lab.Run(t, "promtool", "query", "instant", "http://127.0.0.1:"+port, "ALERTS").Stdout, "Soon")
	})
	assert.Contains(t, n.tryReboot(false, url), "there are alerts in Prometheus: DiskFull, Soon: ")
	assert.Contains(t, n.tryReboot(false, url, "--firing-alerts-only"), "there are alerts in Prometheus: DiskFull: ")
	n.tryReboot(true, url, "--firing-alerts-only", "--ignore-alerts=^Disk")
	n.tryReboot(true, url, "--only-alerts=^Ceph")
	assert.Contains(t, n.tryReboot(false, url+"/elsewhere"), "it answered 404")
	assert.Contains(t, n.expect(2, "reboot", url, "--only-alerts=("), "write one like")
	assert.Contains(t, n.expect(2, "reboot", "--prometheus-url=prometheus:9090"), "write it like")
}
