package scenarios

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// The lab has no scheduler, so a successor's pods wait for the ConfigMap "free" in place of a port or a volume.
func TestAddonsPruneMakesWayForASuccessor(t *testing.T) {
	l := startAddonLab(t)
	l.Kubectl(t, "apply", "--filename", l.write(t, "buckets.yaml", addonCRD("Bucket", addonAnySchema)))
	const bucket = "---\n{apiVersion: example.org/v1, kind: Bucket, metadata: {name: logs, finalizers: [example.org/empty]}}\n"
	const claim = "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}],"
	withPort := func(workload, port string) string {
		return strings.Replace(workload, "name: main,", "name: main, ports: [{"+port+"}],", 1)
	}
	waiting := func(workload string) string {
		return strings.Replace(workload, "template: {metadata: {", "template: {metadata: {annotations: {lab/awaits: free}, ", 1)
	}
	operator := withPort(addonWorkload("Deployment", "operator", "", claim), "containerPort: 80, hostPort: 9443")
	plain := addonWorkload("Deployment", "successor", "", "")
	successor := waiting(withPort(plain, "containerPort: 81, hostPort: 9443"))
	onHost := waiting(withPort(addonWorkload("DaemonSet", "successor", "", "hostNetwork: true,"), "containerPort: 9443"))
	job := "---" + strings.NewReplacer("\n\t", "\n", "restartPolicy", claim+" restartPolicy").Replace(addonJob("migration", "lab/awaits: free"))

	type steps struct{ pre, chart, post string }
	entry := func(name string, s steps) string {
		l.chart(t, name, addonConfigMap("stays", "")+s.chart)
		text := fmt.Sprintf("{name: %[1]s, namespace: %[1]s, chart: %[1]s, prune: true", name)
		if s.pre != "" {
			text += ", pre: " + l.write(t, name+"-pre.yaml", s.pre)
		}
		if s.post != "" {
			text += ", post: " + l.write(t, name+"-post.yaml", s.post)
		}
		return text + "},"
	}
	file := func(name string, s steps) string { return "addons: [" + entry(name, s) + "]" }
	finalize := func(t *testing.T, namespace string, run *lab.Process) {
		run.WaitForLog(t, "Bucket "+namespace+"/logs to be deleted before its controller")
		l.Kubectl(t, "patch", "bucket/logs", "--namespace", namespace, "--type=merge", "--patch", `{"metadata":{"finalizers":null}}`)
	}

	t.Run("an operator goes, and its custom resource stays until the add-on is usable", func(t *testing.T) {
		webhook := strings.NewReplacer("NAME", "hooked", "BUNDLE", base64.StdEncoding.EncodeToString(l.CA.Cert), "helm.sh/resource-policy: keep", "").Replace(addonCaller)
		cases := map[string]struct{ before, after steps }{
			"port":    {steps{chart: operator + bucket}, steps{chart: successor}},
			"network": {steps{chart: operator + bucket}, steps{chart: onHost}},
			"job":     {steps{chart: operator + bucket}, steps{chart: job}},
			"later":   {steps{pre: operator, chart: bucket}, steps{pre: addonConfigMap("early", ""), chart: successor}},
			"earlier": {steps{chart: bucket, post: operator}, steps{chart: successor, post: addonConfigMap("late", "")}},
			"no-pre":  {steps{pre: operator, chart: bucket}, steps{chart: successor}},
			"hooked":  {steps{chart: bucket, post: operator + "---\n" + addonWebhookServer + webhook}, steps{chart: successor}},
		}
		serveAddonWebhook(t, "hooked", l.CA)
		var before, after string
		for name, c := range cases {
			before += entry(name, c.before)
		}
		l.apply(t, 0, "addons: ["+before+"]")
		for name, c := range cases {
			after += entry(name, c.after)
		}
		run := l.begin(t, "addons: ["+after+"]", "--timeout=5m")
		lab.Eventually(t, lab.Patience, "the first to be given up", func() bool { return strings.Contains(run.Log(), "goes now") })
		for name := range cases {
			run.WaitForLog(t, "pruned Deployment "+name+"/operator")
			assert.Contains(t, run.Log(), "the dropped Deployment "+name+"/operator goes now")
			assert.True(t, l.exists(t, name, "bucket/logs"), name)
		}
		assert.False(t, l.exists(t, "", "mutatingwebhookconfiguration/hooked"))
		for name := range cases {
			l.open(t, name, "free")
			finalize(t, name, run)
		}
		require.Zero(t, run.Wait(t))
	})

	t.Run("it stays for its finalizer beside a slow workload, and a failure names it", func(t *testing.T) {
		l.apply(t, 0, file("slow", steps{chart: operator + bucket}))
		next := file("slow", steps{chart: waiting(withPort(plain, "containerPort: 80, hostPort: 9443, protocol: UDP"))})
		assert.Contains(t, l.apply(t, 1, next, "--timeout=8s").Stderr,
			"the dropped Deployment slow/operator stays, since the deletion of Bucket slow/logs may need its controller")
		assert.True(t, l.exists(t, "slow", "bucket/logs"))

		l.open(t, "slow", "free")
		run := l.begin(t, next)
		run.WaitForLog(t, "to be deleted before its controller")
		assert.True(t, l.exists(t, "slow", "deployment/operator"))
		finalize(t, "slow", run)
		require.Zero(t, run.Wait(t))
		assert.False(t, l.exists(t, "slow", "deployment/operator"))
	})

	t.Run("and beside one that rolls out with the same volume", func(t *testing.T) {
		sharing := addonWorkload("Deployment", "sharing", "", claim)
		l.apply(t, 0, file("shared", steps{chart: operator + sharing + bucket}))
		run := l.begin(t, file("shared", steps{chart: waiting(sharing)}))
		run.WaitForLog(t, "Deployment shared/sharing to roll out")
		l.open(t, "shared", "free")
		run.WaitForLog(t, "to be deleted before its controller")
		assert.True(t, l.exists(t, "shared", "deployment/operator"))
		finalize(t, "shared", run)
		require.Zero(t, run.Wait(t))
	})

	t.Run("what only the chart's upgrades have is not given up for pre", func(t *testing.T) {
		chart := "{{ if .Release.IsUpgrade }}\n" + operator + "{{ end }}\n"
		l.apply(t, 0, file("upgraded", steps{chart: chart}))
		chart += addonConfigMap("added", "")
		l.apply(t, 0, file("upgraded", steps{chart: chart}))
		assert.NotContains(t, l.apply(t, 1, file("upgraded", steps{pre: job, chart: chart}), "--timeout=6s").Stderr, "dropped")
		assert.True(t, l.exists(t, "upgraded", "deployment/operator"))
	})

	t.Run("a webhook's server stays, and a failure names it", func(t *testing.T) {
		l.apply(t, 0, file("called", steps{chart: "---\n" + addonWebhookServer}))
		caller := strings.NewReplacer("NAME", "called", ", caBundle: BUNDLE", "").Replace(addonCaller)
		l.Kubectl(t, "create", "--filename", l.write(t, "caller.yaml", caller))
		assert.Contains(t, l.apply(t, 1, file("called", steps{chart: successor}), "--timeout=8s").Stderr,
			"the dropped Deployment called/webhook stays, since MutatingWebhookConfiguration called still calls")
	})
}
