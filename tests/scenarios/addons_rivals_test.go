package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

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
	file := func(name string, s steps) string {
		l.chart(t, name, addonConfigMap("stays", "")+s.chart)
		text := fmt.Sprintf("addons: [{name: %[1]s, namespace: %[1]s, chart: %[1]s, prune: true", name)
		if s.pre != "" {
			text += ", pre: " + l.write(t, "pre.yaml", s.pre)
		}
		if s.post != "" {
			text += ", post: " + l.write(t, "post.yaml", s.post)
		}
		return text + "}]"
	}
	finalize := func(t *testing.T, namespace string, run *lab.Process) {
		run.WaitForLog(t, "to be deleted before its controller")
		l.Kubectl(t, "patch", "bucket/logs", "--namespace", namespace, "--type=merge", "--patch", `{"metadata":{"finalizers":null}}`)
		require.Zero(t, run.Wait(t))
	}

	for name, c := range map[string]struct{ before, after steps }{
		"port":    {steps{chart: operator + bucket}, steps{chart: successor}},
		"network": {steps{chart: operator + bucket}, steps{chart: onHost}},
		"job":     {steps{chart: operator + bucket}, steps{chart: job}},
		"later":   {steps{pre: operator, chart: bucket}, steps{pre: addonConfigMap("early", ""), chart: successor}},
		"earlier": {steps{chart: bucket, post: operator}, steps{chart: successor, post: addonConfigMap("late", "")}},
		"no-pre":  {steps{pre: operator, chart: bucket}, steps{chart: successor}},
	} {
		t.Run("an operator goes, and its custom resource stays until the add-on is usable: "+name, func(t *testing.T) {
			l.apply(t, 0, file(name, c.before))
			run := l.begin(t, file(name, c.after))
			lab.Eventually(t, time.Minute, "the operator is pruned", func() bool { return !l.exists(t, name, "deployment/operator") })
			assert.True(t, l.exists(t, name, "bucket/logs"))
			l.open(t, name, "free")
			finalize(t, name, run)
		})
	}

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
		assert.False(t, l.exists(t, "slow", "deployment/operator"))
	})

	t.Run("and beside one that has shared its volume all along", func(t *testing.T) {
		sharing := addonWorkload("Deployment", "sharing", "", claim)
		l.apply(t, 0, file("shared", steps{chart: operator + sharing + bucket}))
		run := l.begin(t, file("shared", steps{chart: sharing}))
		run.WaitForLog(t, "to be deleted before its controller")
		assert.True(t, l.exists(t, "shared", "deployment/operator"))
		finalize(t, "shared", run)
	})

	t.Run("a webhook's server stays, and a failure names it", func(t *testing.T) {
		l.apply(t, 0, file("called", steps{chart: "---\n" + addonWebhookServer}))
		caller := strings.NewReplacer("NAME", "called", ", caBundle: BUNDLE", "").Replace(addonCaller)
		l.Kubectl(t, "create", "--filename", l.write(t, "caller.yaml", caller))
		assert.Contains(t, l.apply(t, 1, file("called", steps{chart: successor}), "--timeout=8s").Stderr,
			"the dropped Deployment called/webhook stays, since MutatingWebhookConfiguration called still calls")
	})
}
