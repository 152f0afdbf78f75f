package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A chart was awaited for 52 minutes, on a ConfigMap that was to be applied after it: NVIDIA/aicr#859.
func TestAddonsPrerequisite(t *testing.T) {
	l := startAddonLab(t)
	const operator = `
	addons:
		- name: operator
			namespace: gpu
			chart: {path: controller, values: {exporter: {config: {name: metrics}}}}`

	t.Run("a ConfigMap that comes after the chart is refused", func(t *testing.T) {
		result := l.apply(t, 2, operator+`
			post: [metrics.yaml]`)
		assert.Regexp(t, `addons.yaml:5: the chart of operator needs ConfigMap gpu/metrics .* move it from post to pre`, result.Stderr)
		assert.Empty(t, l.writes(t))
	})

	t.Run("when the plan is overruled, the failure names the cause and what was skipped", func(t *testing.T) {
		run := l.begin(t, operator+`
			post: [metrics.yaml]
			notNeeded: [ConfigMap/metrics]
		- {name: dashboards, needs: [operator], namespace: dashboards}
		- {name: alerts, needs: [dashboards]}
		- {name: unrelated, namespace: unrelated}`, "--timeout=8s")
		assert.Equal(t, 1, run.Wait(t))
		for _, text := range []string{
			"operator: waiting for Deployment gpu/operator to roll out: Available: 0/1 (",
			"failed   operator: the run's deadline of 8s passed while waiting for Deployment gpu/operator to roll out",
			`configmaps "metrics" not found`,
			"skipped: its post-manifests",
			"skipped  alerts: it needs operator, which failed",
			"ready    unrelated",
			"slipway-addons: failed: operator; skipped: dashboards, alerts",
		} {
			assert.Contains(t, run.Log(), text)
		}
		assert.Empty(t, l.field(t, "", "namespace/dashboards", ".metadata.name"))
		assert.Equal(t, []string{"failed"}, l.revisions(t, "gpu", "operator"))
	})

	t.Run("moved to pre, it mends the failed release", func(t *testing.T) {
		l.apply(t, 0, operator+`
			pre: [metrics.yaml]`)
		assert.Equal(t, "1", l.field(t, "gpu", "deployment/operator", ".status.availableReplicas"))
		assert.Equal(t, []string{"failed", "deployed"}, l.revisions(t, "gpu", "operator"))
	})

	t.Run("pre-manifests have a namespace, whichever step brings it", func(t *testing.T) {
		for _, step := range []string{"pre", "post"} {
			l.write(t, step+".yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: by-"+step+", labels: {from: "+step+"}}}")
		}
		l.apply(t, 0, `
		addons:
			- name: a
				namespace: by-none
				pre: [metrics.yaml]
				chart: &chart {path: controller, values: {exporter: {config: {name: metrics}}}}
			- {name: b, namespace: by-pre, pre: [metrics.yaml, pre.yaml], chart: *chart}
			- {name: c, namespace: by-post, pre: [metrics.yaml], chart: *chart, post: [post.yaml]}
			- name: d
				namespace: by-chart
				pre: [metrics.yaml]
				chart: {path: controller, values: {ownNamespace: true, exporter: {config: {name: metrics}}}}`)
		for _, step := range []string{"pre", "chart", "post"} {
			assert.Equal(t, step, l.field(t, "", "namespace/by-"+step, ".metadata.labels.from"))
		}
	})
}
