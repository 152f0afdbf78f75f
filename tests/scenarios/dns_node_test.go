package scenarios

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// asOnNixOS gives the guest the programs that NixOS's own units call, and takes away the D-Bus client,
// which openresolv lacks there.
var asOnNixOS = lab.Files{
	"/usr/bin/dnsmasq": {Link: "../sbin/dnsmasq"}, "/usr/bin/resolvconf": {Link: "../sbin/resolvconf"},
	"/usr/bin/setfacl": {Link: "true"}, "/usr/bin/dbus-send": {Link: "false"},
	"/etc/systemd/system/resolvconf.service.d/lab.conf": {Text: "[Service]\nExecStartPre=/usr/sbin/groupadd --force resolvconf\n"},
}

const registryService = `
{apiVersion: v1, kind: Namespace, metadata: {name: gitlab}}
---
{apiVersion: v1, kind: Service, metadata: {name: registry, namespace: gitlab}, spec: {clusterIP: None, ports: [{port: 5000}]}}
---
{apiVersion: v1, kind: Endpoints, metadata: {name: registry, namespace: gitlab},
 subsets: [{addresses: [{ip: ` + providerAddress + `}], ports: [{port: 5000}]}]}
`

// coldNode is a node with no images, in a cluster whose only CoreDNS is to run on that node.
type coldNode struct {
	*lab.Lab
	registries *lab.Registries
}

func bootColdNode(t *testing.T, host string, files lab.Files) coldNode {
	n := coldNode{Lab: lab.New(t)}
	lab.Silence(t, clusterDNSAddress, silentAddress)
	startProviderDNS(t)
	n.registries = lab.StartRegistries(t, n.CA)
	n.registries.Push(t, "coredns", lab.Files{
		"coredns":    lab.ReadFile(t, lab.Tool(t, "coredns")),
		"kubeconfig": lab.ReadFile(t, n.Kubeconfig),
		"Corefile":   {Text: ". {\nloop\nkubernetes cluster.local {\nkubeconfig /kubeconfig lab\nttl 0\n}\nforward . /etc/resolv.conf\n}\n"},
	}, "/coredns", "-conf", "/Corefile")
	n.Kubectl(t, "apply", "-f", lab.WriteFile(t, filepath.Join(t.TempDir(), "registry.yaml"), []byte(registryService)))
	maps.Copy(files, asOnNixOS)
	n.Boot(t, host, lab.GuestOptions{Files: files})
	n.WaitForReady(t)
	_, err := n.CoreV1().Pods("default").Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "coredns", Labels: map[string]string{"app": "coredns"}},
		Spec: corev1.PodSpec{
			NodeName: lab.NodeName, DNSPolicy: corev1.DNSDefault,
			Containers: []corev1.Container{{Name: "coredns", Image: outsideName + "/coredns:lab"}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	return n
}

// requirePull pulls a new image through CRI, whose layer must come from the given server.
func (n coldNode) requirePull(t *testing.T, registry, repository string, server *lab.Process) {
	t.Helper()
	n.registries.Push(t, repository, nil)
	n.Node.Run(t, crictlCommand+"pull "+registry+"/"+repository+":lab")
	server.WaitForLog(t, "GET /v2/"+repository+"/blobs/")
}

func (n coldNode) failedPulls(t *testing.T) string {
	return n.Kubectl(t, "get", "events", "--field-selector=reason=Failed", "--output=jsonpath={.items[*].message}")
}

// freezeKubelet is for when kubelet has played its part: emulated, it takes most of the machine's time.
func (n coldNode) freezeKubelet(t *testing.T) { n.Node.Run(t, lab.SuspendCommand("$(pidof kubelet)")) }

// serveClusterDNS waits for CoreDNS, and leads the Service's address to it as kube-proxy would.
func (n coldNode) serveClusterDNS(t *testing.T) {
	pod := n.WaitForPods(t, "app=coredns", 1)[0]
	n.freezeKubelet(t)
	n.requireNoClusterNames(t)
	n.Node.Run(t, "iptables -t nat -A OUTPUT -d "+clusterDNSAddress+" -j DNAT --to-destination "+pod.Status.PodIP)
	require.Equal(t, providerAddress, n.Node.Until(t, lookupCommand(clusterName)))
	require.Equal(t, []string{providerAddress}, nameserversIn(n.Node.Run(t, "cat /proc/$(pidof coredns)/root/etc/resolv.conf")))
}

func (n coldNode) requireNoClusterNames(t *testing.T) {
	t.Helper()
	n.Node.Run(t, "! { "+lookupCommand(clusterName)+"; }")
	require.Equal(t, providerAddress, n.Node.Run(t, lookupCommand(outsideName)))
}

func TestDNSColdNode(t *testing.T) {
	lease := resolvconfAdd("-a eth0.dhcp", "nameserver "+providerAddress)
	n := bootColdNode(t, "dns", lab.Files{
		"/lab-lease": {Text: "#!/bin/sh\n" + lease},
		"/etc/systemd/system/lab-lease.service": {
			Text: "[Unit]\nAfter=resolvconf.service\n[Service]\nType=oneshot\nRemainAfterExit=true\nExecStart=/lab-lease\n",
		},
		"/etc/systemd/system/network-online.target.wants/lab-lease.service": {Link: "../lab-lease.service"},
		registrySecret: {Text: "robot:first\n"},
	})
	const containerdPID = "systemctl show --property=MainPID containerd"
	containerd := n.Node.Run(t, containerdPID)

	t.Log("with cluster DNS silent it pulls and starts CoreDNS, and then an image by a cluster name")
	n.serveClusterDNS(t)
	require.Empty(t, n.failedPulls(t), "the pull works at its first attempt")
	n.requirePull(t, clusterName+":5000", "inside", n.registries.HTTP)

	t.Log("cluster DNS and dnsmasq die and return, and outside lookups never fail")
	n.Node.Install(t, lab.Files{"/lab-lookups": {Text: "#!/bin/sh\nwhile sleep 1; do " + lookupCommand(outsideName) + " || echo failed; done"}})
	n.Node.Run(t, "systemd-run --unit=lookups --property=StandardOutput=file:/lookups /lab-lookups")
	for _, outage := range []struct{ begin, end string }{
		{lab.SuspendCommand("$(pidof coredns)"), "kill -CONT $(pidof coredns)"},
		{"systemctl stop dnsmasq", "systemctl start dnsmasq"},
		{lab.SuspendCommand("$(pidof dnsmasq)"), "kill -KILL $(pidof dnsmasq)"}, // systemd starts it again.
	} {
		n.Node.Run(t, outage.begin)
		n.requireNoClusterNames(t)
		n.Node.Run(t, outage.end)
		n.Node.Until(t, lookupCommand(clusterName))
	}
	lookups := n.Node.Run(t, "systemctl stop lookups; cat /lookups")
	require.Contains(t, lookups, providerAddress)
	require.NotContains(t, lookups, "failed")

	t.Log("dead mirrors fall through to the next")
	n.requirePull(t, "mirrored.example.test", "mirrored", n.registries.HTTPS)

	t.Log("credentials are there from the boot, and follow their file")
	n.requirePull(t, privateRegistry, "private", n.registries.StartWithPassword(t, "robot", "first"))
	n.Node.Run(t, "echo robot:second >/secret && mv /secret "+registrySecret)
	n.Node.Until(t, "grep $(printf robot:second | base64) /etc/containerd/certs.d/"+privateRegistry+"/hosts.toml")

	t.Log("a VPN's own domain reaches its server")
	lab.AddAddresses(t, vpnDNSAddress)
	startVPNDNS(t)
	n.Node.Run(t, resolvconfAdd("-p -a vpn", "search corp.test", "nameserver "+vpnDNSAddress))
	require.Equal(t, "192.168.7.1", n.Node.Until(t, lookupCommand("wiki.corp.test")))

	require.Equal(t, containerd, n.Node.Run(t, containerdPID))
	require.Empty(t, n.Node.Run(t, "systemctl list-units --failed --no-legend 'slipway*' dnsmasq.service resolvconf.service"))
	n.Node.Journal(t, 0).RequireNone(t, "ordering cycle")
}

func TestDNSClusterDNSAloneDeadlocks(t *testing.T) {
	n := bootColdNode(t, "dns-deadlocked", lab.Files{"/etc/resolv.conf": lab.Rendered(t, "dns-deadlocked")["/etc/resolv.conf"]})
	lab.Eventually(t, lab.Patience, "the pull to fail", func() bool { return strings.Contains(n.failedPulls(t), "lookup "+outsideName) })
	require.Regexp(t, clusterDNSAddress+":53: .*timeout", n.failedPulls(t))
	require.NotContains(t, n.registries.HTTPS.Log(), "/v2/coredns")

	t.Log("a provider's agent writes resolv.conf, and with the guard's units the same node can pull")
	n.freezeKubelet(t)
	const provider = "# Provider\nnameserver " + providerAddress + "\n"
	deploy := lab.Rendered(t, "dns-guarded").WithStore(t)
	maps.Copy(deploy, lab.Files{"/etc/resolv.conf": {Text: provider}})
	n.Node.Install(t, deploy)
	n.Node.Run(t, "systemd-tmpfiles --create slipway-dns.conf && systemctl daemon-reload && systemctl start slipway-dns-guard dnsmasq")
	require.Equal(t, []string{"127.0.0.1", providerAddress}, nameserversIn(n.Node.Run(t, "cat /etc/resolv.conf")))
	require.Equal(t, []string{providerAddress}, nameserversIn(n.Node.Run(t, "cat "+upstreamFile)))
	n.requirePull(t, outsideName, "outside", n.registries.HTTPS)

	t.Log("the agent resets the file, and cluster names still resolve")
	lab.AddAddresses(t, clusterDNSAddress)
	startClusterDNS(t)
	n.Node.Run(t, "printf '"+provider+"search a.test\n' >/etc/resolv.new && mv /etc/resolv.new /etc/resolv.conf")
	n.Node.Until(t, lookupCommand(clusterName))
	require.Equal(t, provider+"search a.test", n.Node.Run(t, "systemctl stop slipway-dns-guard && cat /etc/resolv.conf"))
}
