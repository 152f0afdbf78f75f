package scenarios

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

const addonMixedManifests = `
{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: abc}}
---
{apiVersion: v1, kind: Service, metadata: {name: plain}, spec: {ports: [{port: 80}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, creationTimestamp: null}
spec:
	selector: {matchLabels: {app: agent}}
	template:
		metadata: {labels: {app: agent}}
		spec: {containers: [{name: agent, image: localhost/agent, resources: {limits: {cpu: 0.5}}}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
	ttlSecondsAfterFinished: 0
	template: {spec: {restartPolicy: Never, containers: [{name: once, image: localhost/once}]}}
`

func TestAddonsSecondRun(t *testing.T) {
	l := startAddonLab(t)
	l.write(t, "mixed.yaml", addonMixedManifests)
	file := func(values, more string) string {
		return fmt.Sprintf(`
		addons:
			- {name: crds, pre: [queueing/crds]}
			- {name: app, namespace: app, needs: [crds], pre: [mixed.yaml], chart: {path: controller, values: {%s}}, %s}`, values, more)
	}
	first := file("extra: true, hook: true", "post: [queue.yaml, metrics.yaml]")
	l.apply(t, 0, first)

	t.Run("without a change it writes nothing", func(t *testing.T) {
		before := l.writes(t)
		require.NotEmpty(t, before)
		result := l.apply(t, 0, first)
		assert.Equal(t, "ready    crds: unchanged\nready    app: unchanged\n", result.Stdout)
		assert.Equal(t, before, l.writes(t))
	})

	t.Run("it brings back what was deleted", func(t *testing.T) {
		l.Kubectl(t, "delete", "--namespace=app", "configmap/app-settings", "configmap/metrics")
		l.apply(t, 0, first)
		assert.Equal(t, "hello", l.field(t, "app", "configmap/app-settings", ".data.greeting"))
		assert.Equal(t, "temperature", l.field(t, "app", "configmap/metrics", ".data.counters"))
	})

	t.Run("it takes another manager's field only when told to", func(t *testing.T) {
		l.Kubectl(t, "patch", "--namespace=app", "configmap/metrics", "--patch", `{"data":{"counters":"power"}}`)
		assert.Contains(t, l.apply(t, 1, first).Stdout, "set forceConflicts")
		assert.Equal(t, "power", l.field(t, "app", "configmap/metrics", ".data.counters"))
		l.apply(t, 0, file("extra: true, hook: true", "post: [metrics.yaml], forceConflicts: true"))
		assert.Equal(t, "temperature", l.field(t, "app", "configmap/metrics", ".data.counters"))
	})

	t.Run("it upgrades, and never prunes or uninstalls", func(t *testing.T) {
		before := len(l.writes(t))
		result := l.apply(t, 0, file("greeting: again", ""))
		assert.Contains(t, result.Stderr, "ConfigMap app/app-extra is no longer in the chart, and stays")
		l.apply(t, 0, "addons: [{name: other}]")
		assert.NotContains(t, strings.Join(l.writes(t)[before:], "\n"), "delete ")
		assert.Equal(t, "again", l.field(t, "app", "configmap/app-settings", ".data.greeting"))
		l.Kubectl(t, "get", "--namespace=app", "configmap/app-extra", "queue/batch", "deployment/app")
	})

	t.Run("helm lists and upgrades the release, and the next run takes it back", func(t *testing.T) {
		assert.Regexp(t, `app\s+app\s+3\s.*deployed\s+controller-1.0.0`, l.helm(t, "list", "--all-namespaces"))
		l.helm(t, "upgrade", "app", filepath.Join(l.dir, "controller"), "--namespace=app", "--set=greeting=by-hand", "--wait")
		assert.Equal(t, "by-hand", l.field(t, "app", "configmap/app-settings", ".data.greeting"))
		l.apply(t, 0, file("greeting: again", ""))
		assert.Equal(t, "again", l.field(t, "app", "configmap/app-settings", ".data.greeting"))
	})

	t.Run("it takes over a release that helm installed", func(t *testing.T) {
		l.helm(t, "install", "older", filepath.Join(l.dir, "controller"), "--server-side=false")
		l.apply(t, 0, "addons: [{name: older, chart: {path: controller, values: {greeting: ours}}}]")
		assert.Equal(t, "ours", l.field(t, "default", "configmap/older-settings", ".data.greeting"))
	})
}

func TestAddonsKilled(t *testing.T) {
	l := startAddonLab(t)
	const shortLease = "--lease-duration=3s"

	// Helm refuses to touch a release that a killed run left pending: helm/helm#10599.
	for _, action := range []string{"install", "upgrade"} {
		t.Run("a pending "+action+" is taken up again", func(t *testing.T) {
			file := "addons: [{name: app, chart: {path: controller, values: {exporter: {config: {name: " + action + "}}}}}]"
			run := l.begin(t, file, shortLease)
			run.WaitForLog(t, "waiting for Deployment default/app")
			run.Kill()
			require.Contains(t, l.revisions(t, "default", "app"), "pending-"+action)
			l.open(t, "default", action)
			assert.Contains(t, l.apply(t, 0, file).Stderr, "was left pending-"+action)
			revisions := l.revisions(t, "default", "app")
			assert.Equal(t, []string{"failed", "deployed"}, revisions[len(revisions)-2:])
		})
	}

	t.Run("runs that are killed ever later converge", func(t *testing.T) {
		const file = `
		addons:
			- name: app
				namespace: killed
				pre: [metrics.yaml, queueing/crds]
				chart: {path: controller, values: {hook: true, ownNamespace: true}}
				post: [queue.yaml]`
		kills := 0
		for finished := false; !finished; kills++ {
			// Deleting the dead run's Lease saves waiting for it, which the cases above do.
			_ = l.CoordinationV1().RESTClient().Delete().Namespace("kube-system").Resource("leases").Name("slipway-addons").Do(t.Context())
			before := len(l.writes(t))
			run := l.begin(t, file)
			lab.Eventually(t, time.Minute, "one more write than last time", func() bool { return run.Exited() || len(l.writes(t)) > before+kills })
			run.Kill()
			require.NotEqual(t, 1, run.Wait(t))
			finished = run.Wait(t) == 0
		}
		assert.Greater(t, kills, 3)
		t.Logf("%d runs were killed", kills-1)
		revisions := l.revisions(t, "killed", "app")
		assert.Equal(t, "deployed", revisions[len(revisions)-1])
		assert.Equal(t, "1", l.field(t, "killed", "job/app-hook", ".status.succeeded"))
		assert.Equal(t, "batch", l.field(t, "killed", "queue/batch", ".metadata.name"))
	})
}
