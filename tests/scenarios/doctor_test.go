package scenarios

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
	"slipway/tests/lab/checkout"
)

// onlyNode is true of every lab with one node and a pod to evict. tests/commands requires it.
const onlyNode = "warning pods: no other node takes pods, so evicted ones have nowhere to go"

// examine runs doctor, and returns its findings other than onlyNode as "severity check: problem".
func examine(t *testing.T, l *lab.Lab) (findings []string, healthy bool) {
	t.Helper()
	out, err := l.Node.Try("slipway doctor --output json")
	var report struct {
		Healthy  bool
		Findings []struct{ Severity, Check, Problem, Remedy string }
	}
	require.NoError(t, json.Unmarshal([]byte(out), &report), err)
	require.Equal(t, report.Healthy, err == nil, "the exit code: %v", err)
	for _, finding := range report.Findings {
		assert.NotEmpty(t, finding.Remedy)
		if text := finding.Severity + " " + finding.Check + ": " + finding.Problem; text != onlyNode {
			findings = append(findings, text)
		}
	}
	return findings, report.Healthy
}

func requireHealthy(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.Node.Until(t, "systemd-inhibit --list --no-pager | grep slipway")
	findings, _ := examine(t, l)
	require.Empty(t, findings)
}

// requireFaults requires a fault that matches each pattern.
func requireFaults(t *testing.T, l *lab.Lab, patterns ...string) {
	t.Helper()
	findings, healthy := examine(t, l)
	require.False(t, healthy, findings)
	for _, pattern := range patterns {
		require.Regexp(t, "(?m)^fault "+pattern, strings.Join(findings, "\n"))
	}
}

// requireOnlyUnordered requires that doctor's only findings are a unit's order against both of ours.
func requireOnlyUnordered(t *testing.T, l *lab.Lab, unit string) {
	t.Helper()
	findings, healthy := examine(t, l)
	assert.False(t, healthy)
	require.Len(t, findings, 2)
	assert.Contains(t, findings[0], "fault order: "+unit+" can stop before scuttle.service")
	assert.Contains(t, findings[1], "fault order: "+unit+" can stop before scuttle-clear-pods.service")
}

func TestDoctor(t *testing.T) {
	l := lab.Join(t, "worker")
	pod := lab.Workload{Name: "web", Replicas: 1}
	l.Deploy(t, pod)
	waitForRecord(t, l)
	requireHealthy(t, l)
	// The drain's 400 s and its margin, kubelet's 90 s, the clean-up's 430 s, and containerd's 90 s.
	text := l.Node.Run(t, "slipway doctor")
	assert.Contains(t, text, "hold up a shutdown for 17m20s.\nNo fault found")
	assert.NotContains(t, text, "not checked, route")

	unordered := lab.Rendered(t, "unordered")
	healthy := lab.Rendered(t, "worker")
	for _, fault := range []struct {
		name  string
		files lab.Files
		apply string
		says  []string
	}{
		{"the missing network ordering", unordered, "systemctl daemon-reload",
			[]string{`order: network-online.target can stop before scuttle-clear-pods.service`}},
		{"no scope drop-in", lab.Files{"/etc/systemd/system/cri-containerd-.scope.d/overrides.conf": {}}, "systemctl daemon-reload",
			[]string{`scopes: .*signals containers before the drain`}},
		// kubernetes/kubernetes#102818
		{"a later logind drop-in", lab.Files{"/etc/systemd/logind.conf.d/99-other.conf": {Text: "[Login]\nInhibitDelayMaxSec=30\n"}}, "systemctl reload systemd-logind",
			[]string{`inhibitor: logind delays a shutdown by only 30s`}},
		{"kubelet's own graceful shutdown", lab.Files{"/etc/slipway/kubelet.json": {Text: "\ufeffshutdownGracePeriod: 30s\r\n"}}, "true",
			[]string{`kubelet: .*graceful shutdown is on`}},
		{"cluster DNS as the only resolver", lab.Files{"/etc/resolv.conf": {Text: "nameserver 10.96.0.10\n"}}, "true",
			[]string{`dns: cluster DNS is the node's only resolver`, `dns: .*forward to itself`}},
		{"an ignored registry key", lab.Files{"/etc/containerd/conf.d/old.toml": {
			Text: "version = 4\n[plugins.'io.containerd.grpc.v1.cri'.registry.mirrors.'docker.io']\nendpoint = ['http://mirror']\n",
		}}, "true", []string{`registries: containerd ignores plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io".endpoint in /etc/containerd/conf.d/old.toml`}},
		{"missing hugepages", lab.Files{"/etc/slipway/hardware.json": {Text: `{"version": 1, "hugepages": {"2Mi": {"count": 8, "mountPoint": "/dev/hugepages"}}}`}}, "true",
			[]string{`hardware: .*2Mi`}},
		{"a daemon that a deploy did not restart", lab.Files{"/etc/systemd/system/scuttle.service": lab.Rendered(t, "upgraded")["/etc/systemd/system/scuttle.service"]},
			"systemctl daemon-reload", []string{`daemon: the daemon that runs is not the one that is installed`}},
	} {
		t.Run(fault.name, func(t *testing.T) {
			repair := lab.Files{"/etc/resolv.conf": {Text: l.Node.Run(t, "cat /etc/resolv.conf") + "\n"}}
			undo := "true"
			for path := range fault.files {
				if original, had := healthy[path]; had {
					repair[path] = original
				} else if path != "/etc/resolv.conf" {
					undo += " && rm " + path
				}
			}
			defer l.Node.Run(t, undo+" && "+fault.apply)
			defer l.Node.Install(t, repair)
			l.Node.Install(t, fault.files)
			l.Node.Run(t, fault.apply)
			requireFaults(t, l, fault.says...)
		})
	}

	t.Run("only the address's unit is unordered", func(t *testing.T) {
		const target = "/etc/systemd/system/slipway-network.target"
		defer l.Node.Run(t, "systemctl daemon-reload")
		defer l.Node.Install(t, lab.Files{target: healthy[target]})
		l.Node.Install(t, lab.Files{target: {Text: strings.Replace(healthy[target].Text, "network-addresses-eth0.service", "", 1)}})
		l.Node.Run(t, "systemctl daemon-reload")
		requireOnlyUnordered(t, l, "network-addresses-eth0.service")
	})

	t.Run("a hand-written unit", func(t *testing.T) {
		ip := l.Node.Run(t, "command -v ip")
		install := func(name, lines string) {
			l.Node.Install(t, lab.Files{"/run/systemd/system/" + name: {Text: "[Service]\nType=oneshot\nRemainAfterExit=yes\n" + lines}})
			l.Node.Run(t, "systemctl daemon-reload && systemctl start "+name)
		}
		start := "ExecStart=-" + ip + " address add 192.168.1.2/24 dev eth0\n"
		install("bystander.service", "ExecStart="+ip+" link show eth0\nExecStop="+ip+" link set eth0 txqueuelen 1000\n")
		install("uplink.service", start+"ExecStop="+ip+" address del 192.168.1.2/24 dev eth0\n")
		requireOnlyUnordered(t, l, "uplink.service")

		install("uplink.service", start)
		requireHealthy(t, l)
		l.Node.Run(t, "systemctl stop uplink bystander")
	})

	t.Run("no right to delete the Node", func(t *testing.T) {
		l.Kubectl(t, "delete", "clusterrolebinding", "slipway:delete-node")
		defer l.Kubectl(t, "apply", "-f", checkout.Path("manifests"))
		requireFaults(t, l, `credential: the credential may not delete its Node`)
	})

	t.Run("a pod that would block a drain is no fault", func(t *testing.T) {
		l.Budget(t, "web", 1)
		defer l.Kubectl(t, "delete", "poddisruptionbudget", "web")
		findings, healthy := examine(t, l)
		assert.True(t, healthy)
		require.Len(t, findings, 1)
		assert.Regexp(t, `^warning pods: pod default/web-\S+ would hold up a drain now: blocked by the disruption budget default/web`, findings[0])
	})

	t.Run("on a node without our modules", func(t *testing.T) {
		l.Node.Run(t, "systemctl stop scuttle && rm /etc/systemd/system/scuttle.service /etc/slipway/flags.json && systemctl daemon-reload")
		findings, _ := examine(t, l)
		// It finds the kubeconfig and the runtime by itself, and goes by the default drain timeout.
		assert.Regexp(t, `^fault daemon: there is no scuttle.service.*\nfault inhibitor: Slipway holds no inhibitor.*\nfault inhibitor: .* may take 10m0s$`,
			strings.Join(findings, "\n"))
	})
	l.Node.Journal(t, 0).RequireNone(t, `got SIGTERM|Cordoned`)
}
