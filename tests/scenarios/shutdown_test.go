package scenarios

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

var narrate = flag.Bool("narrate", false, "print each step of TestReboot and its timeline, as `make demo` does")

func say(text string) {
	if *narrate {
		fmt.Println(text)
	}
}

var (
	web   = lab.Workload{Name: "web", Replicas: 2}
	agent = lab.Workload{Name: "agent"}
)

const (
	leaving        = `slipway: Node worker-1 is leaving`
	networkStopped = `systemd: Stopped network-online\.target`
	stopTimedOut   = `systemd: .*(timed out|ordering cycle)`
	// Advice that is wrong for what passes by itself: a first boot, and a runtime that restarts.
	adviceToRecord      = `slipway node record`
	adviceToCheckSocket = `check --cri-socket`
)

func waitForSchedulable(t *testing.T, l *lab.Lab) *corev1.Node {
	t.Helper()
	l.WaitForReady(t)
	return l.WaitForNode(t, "schedulable", func(node *corev1.Node) bool { return !node.Spec.Unschedulable })
}

func waitForRecord(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Node.Until(t, "slipway node check | grep ^present")
}

func sandboxes(t *testing.T, l *lab.Lab, flags string) []string {
	t.Helper()
	return strings.Fields(l.Node.Run(t, "crictl --runtime-endpoint unix:///run/containerd/containerd.sock --timeout 1m pods --quiet "+flags))
}

// requireCleanDeparture checks the whole order of a shutdown that deletes the Node.
func requireCleanDeparture(t *testing.T, journal lab.Journal) {
	t.Helper()
	// Earlier in the boot, Kubernetes itself may have ended a pod that the last Node left.
	journal.From(t, lab.Begun).RequireOrder(t, leaving, `got SIGTERM`)
	journal.From(t, leaving).RequireOrder(t, // The boot may have had an earlier Node to clear.
		leaving,
		`slipway: Cordoned Node worker-1`,
		`pod: web-\S+ got SIGTERM`,
		`pod: web-\S+ finished with the network up`,
		`slipway: Drained Node worker-1: 2 evicted, 1 staying`,
		`slipway: Deleted Node worker-1`,
		`systemd: Stopped kubelet\.service`,
		`slipway: Node worker-1 was deleted`,
		`slipway: Removing \d+ pod sandbox`,
		`pod: agent-\S+ got SIGTERM`,
		`pod: agent-\S+ finished with the network up`,
		`slipway: All pod sandboxes removed`,
		`systemd: Stopping containerd\.service`,
		networkStopped,
	)
	require.Len(t, journal.Matching(`slipway: Evicted pod default/web-`), 2)
	require.Len(t, journal.Matching(`pod: web-\S+ finished with the network up`), 2)
	journal.RequireNone(t, stopTimedOut)
}

func TestReboot(t *testing.T) {
	say("==> Starting a control plane, and booting the node from the rendered units")
	l := lab.Join(t, "worker")
	before := l.WaitForReady(t)
	say("==> The node is Ready. Starting a Deployment of two pods, and a DaemonSet")
	l.Deploy(t, web, agent)
	old := sandboxes(t, l, "")
	require.Len(t, old, 3)

	say("==> systemctl reboot")
	l.Node.Reboot(t, "systemctl reboot")
	journal := l.Node.Journal(t, -1)
	steps := `^pod:|^slipway: (Node|Cordoned|Evicted|Drained|Deleted|Removing|All)|Stopped (kubelet|containerd|network-addresses-eth0)\.service`
	say("\n" + journal.From(t, leaving).Matching(steps).String())
	requireCleanDeparture(t, journal)
	requireOutlastRuntime(t, journal, staticAddress)
	journal.RequireOrder(t, `slipway: Deleted Node`, `systemd: Stopping scuttle\.service`)
	journal.RequireNone(t, adviceToRecord)

	say("==> Waiting for the node to join again")
	after := waitForSchedulable(t, l)
	assert.NotEqual(t, before.UID, after.UID)
	l.WaitForWorkloads(t, web)
	for _, id := range sandboxes(t, l, "") {
		assert.NotContains(t, old, id)
	}
	report := l.Node.Run(t, "slipway report")
	assert.Regexp(t, `(?s)Clean, in .*cordon .*evict .*delete .*containers .*The Node was deleted`, report)
	say("==> It runs its pods again. slipway report says:\n\n" + report + "\n")
}

func TestRebootKeepsTheNodeAndHoldsABudgetThroughACrash(t *testing.T) {
	l := lab.Join(t, "keeper")
	before := l.WaitForReady(t)
	l.Kubectl(t, "label", "node", lab.NodeName, "set-by=an-operator")
	l.Deploy(t, web, agent)
	l.Budget(t, "web", 1)

	boot := l.Node.BootID(t)
	l.Node.Begin(t, "systemctl reboot")
	l.Node.Until(t, "journalctl --boot -t pod | grep 'web-.* finished'")
	l.Node.Until(t, "slipway status | grep 'blocked by the disruption budget default/web'")
	l.Node.Until(t, "systemctl show --property=StatusText scuttle | grep 'left; waiting for pod default/web-'")

	// A deadline by the wall clock would now have passed, and the budget be broken.
	l.Node.Run(t, "date --set='+1 hour'")
	// logind grants no new inhibitor now, so the old one must outlive the daemon.
	crashed := l.Node.Run(t, "systemctl show --value --property=MainPID scuttle")
	l.Node.Run(t, "kill -KILL "+crashed)
	l.Node.Until(t, "systemctl is-active scuttle && systemctl show --value --property=MainPID scuttle | grep -vx "+crashed)
	assert.Contains(t, l.Node.Run(t, "systemd-inhibit --list --no-pager"), "slipway")
	assert.Equal(t, "active", l.Node.Run(t, "systemctl is-active multi-user.target"))
	assert.Len(t, l.Node.Journal(t, 0).Matching(`pod: .* got SIGTERM`), 1)

	l.Kubectl(t, "delete", "poddisruptionbudget", "web")
	l.Node.WaitForBootAfter(t, boot)
	journal := l.Node.Journal(t, -1)
	journal.RequireOrder(t, leaving, `slipway: Drained Node worker-1: 2 evicted, 1 staying`, `systemd: Stopping scuttle\.service`,
		`systemd: Stopped kubelet\.service`, `pod: agent-\S+ got SIGTERM`, `pod: agent-\S+ finished with the network up`,
		`slipway: Stopped 1 pod sandbox, and removed none`, networkStopped)
	journal.RequireNone(t, `Deleted (Node|pod)|Removing`)

	after := waitForSchedulable(t, l)
	assert.Equal(t, before.UID, after.UID)
	assert.Equal(t, "an-operator", after.Labels["set-by"])
	assert.NotContains(t, after.Labels, corev1.LabelNodeExcludeBalancers)
	assert.NotContains(t, after.Annotations, "slipway/cordon")
	l.Node.Until(t, "journalctl --boot -u slipway-return | grep 'Gave back the slot'")
	assert.False(t, l.HoldsSlot(t, lab.NodeName))
}

// A daemon-reload changes when systemd stops containers' scopes (k3s-io/k3s#12013).
func TestShutdownPastLogind(t *testing.T) {
	l := lab.Join(t, "worker")
	l.Create(t, web, agent)
	for _, first := range []string{"true", "systemctl daemon-reload"} {
		waitForSchedulable(t, l)
		l.WaitForWorkloads(t, web, agent)
		l.Node.Run(t, first)
		l.Node.Reboot(t, "systemctl start --no-block --job-mode=replace-irreversibly reboot.target")
		journal := l.Node.Journal(t, -1)
		journal.RequireOrder(t, `systemd: Stopping scuttle\.service`, leaving)
		requireCleanDeparture(t, journal)
		requireOutlastRuntime(t, journal, staticAddress)
	}
}

// This is the bug that TestReboot guards against, so it shows that TestReboot can fail.
func TestUnorderedNetworkClearsNothing(t *testing.T) {
	l := lab.Join(t, "unordered")
	l.Deploy(t, web, agent)
	old := sandboxes(t, l, "--state ready --label app=agent")
	require.Len(t, old, 1)

	l.Node.Reboot(t, "systemctl reboot")
	journal := l.Node.Journal(t, -1)
	journal.RequireOrder(t, `slipway: Deleted Node worker-1`, `systemd: Stopped `+staticAddress, `pod: agent-\S+ finished without a network`,
		`nothing is removed without proof that Node worker-1 was deleted: cannot reach the API server`)
	journal.From(t, leaving).RequireNone(t, `slipway: (Node worker-1 was deleted$|Removing|All pod sandboxes removed)`)
}

func TestShutdownWithoutTheAPIServer(t *testing.T) {
	l := lab.Join(t, "worker")
	// systemd's own 90 s would cut this handler short (kubernetes/kubernetes#77873).
	slow := lab.Workload{Name: "slow", Replicas: 1, Handler: 95}
	hostAgent := lab.Workload{Name: "agent", HostNetwork: true}
	l.Deploy(t, slow, hostAgent)
	waitForRecord(t, l)
	old := sandboxes(t, l, "")

	// Packets vanish until the next boot, and meanwhile an administrator deletes the Node.
	l.Node.Run(t, "iptables -I OUTPUT -p tcp --dport 6443 -j DROP")
	boot := l.Node.BootID(t)
	l.Node.Begin(t, "systemctl reboot")
	l.Kubectl(t, "delete", "node", lab.NodeName)
	l.Node.WaitForBootAfter(t, boot)

	journal := l.Node.Journal(t, -1)
	journal.RequireOrder(t, leaving, `slipway: The departure of Node worker-1 failed .* the API server did not answer for 2\ds`,
		`systemd: Stopped kubelet\.service`, `slipway: Stopping 2 pod sandboxes`,
		`pod: slow-\S+ got SIGTERM`, `pod: slow-\S+ finished with the network up`,
		`pod: agent-\S+ got SIGTERM`, `pod: agent-\S+ finished with the network up`,
		`slipway: Stopped 2 pod sandboxes, and removed none`, networkStopped)
	journal.RequireNone(t, `slipway: Removing|`+stopTimedOut)

	waitForSchedulable(t, l)
	l.Node.Journal(t, 0).RequireOrder(t, `slipway: Node worker-1 was deleted`, `slipway: Removing 2 pod sandboxes`,
		`slipway: All pod sandboxes removed`, `systemd: Started kubelet\.service`)
	for _, id := range sandboxes(t, l, "") {
		assert.NotContains(t, old, id)
	}
	assert.Contains(t, l.Node.Run(t, "slipway report"), "Failed after")
}
