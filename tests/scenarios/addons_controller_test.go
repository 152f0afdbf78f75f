package scenarios

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The schema's default is a status that no controller wrote, as Gateway API's are.
const addonReportingVersion = `subresources: {status: {}}, additionalPrinterColumns: [{name: State, type: string, jsonPath: .status.state}],
	schema: {openAPIV3Schema: {type: object, properties: {
		spec: {type: object, x-kubernetes-preserve-unknown-fields: true},
		status: {type: object, default: {state: new}, x-kubernetes-preserve-unknown-fields: true, properties: {state: {type: string}}}}}}`

const addonOperatorChart = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: operator}
rules: [{apiGroups: [example.org], resources: [drivers/status], verbs: [update]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
	selector: {matchLabels: {app: operator}}
	template: {metadata: {labels: {app: operator}}, spec: {containers: [{name: operator, image: localhost/operator}]}}
---
{apiVersion: example.org/v1, kind: Driver, metadata: {name: gpu}, spec: {version: {{ .Values.version }} }}
`

// gpu-operator was called ready before it had looked at its ClusterPolicy. The test plays the operator.
func TestAddonsSlowController(t *testing.T) {
	l := startAddonLab(t)
	l.chart(t, "operator", addonOperatorChart)
	l.write(t, "operator/crds/drivers.yaml", addonCRD("Driver", addonReportingVersion))
	file := func(version, more string) string {
		l.write(t, "user.yaml", addonConfigMap("user", "version: "+version))
		return "addons: [{name: operator, chart: {path: operator, values: {version: " + version + "}}, " + more + "}, {name: user, needs: operator, pre: user.yaml}]"
	}
	report := func(status string) {
		l.Kubectl(t, "patch", "driver/gpu", "--subresource=status", "--type=merge", "--patch", `{"status":`+status+`}`)
	}

	t.Run("what needs it waits for the first report, and for a good one", func(t *testing.T) {
		run := l.begin(t, file("one", ""))
		run.WaitForLog(t, "no controller has reported on it; if none will, add Driver/gpu to notNeeded")
		report(`{"state":"notReady"}`)
		run.WaitForLog(t, "its state is notReady")
		assert.False(t, l.exists(t, "default", "configmap/user"))
		report(`{"state":"ready","observedGeneration":1}`)
		require.Zero(t, run.Wait(t))
		l.applyInVain(t, file("one", ""))
	})

	t.Run("a report from before an upgrade does not count", func(t *testing.T) {
		run := l.begin(t, file("two", ""))
		run.WaitForLog(t, "waiting for Driver default/gpu")
		assert.Equal(t, "one", l.field(t, "default", "configmap/user", ".data.version"))
		report(`{"observedGeneration":2}`)
		require.Zero(t, run.Wait(t))
	})

	t.Run("a condition without a message still gives a reason", func(t *testing.T) {
		report(`{"conditions":[{"type":"Ready","status":"False","reason":"NoKernelHeaders","message":""}]}`)
		assert.Regexp(t, "Driver default/gpu to be ready: .*NoKernelHeaders", l.apply(t, 1, file("two", ""), "--timeout=6s").Stdout)
	})

	t.Run("notNeeded ends the wait", func(t *testing.T) {
		l.apply(t, 0, file("three", "notNeeded: Driver/gpu"))
	})

	t.Run("a kind that never gets a status holds nothing up", func(t *testing.T) {
		l.write(t, "silent.yaml", addonCRD("Note", addonAnySchema)+addonCRD("Wish", addonReportingVersion)+
			"---\n{apiVersion: example.org/v1, kind: Note, metadata: {name: a}}\n---\n{apiVersion: example.org/v1, kind: Wish, metadata: {name: a}}")
		const silent = "addons: [{name: silent, pre: silent.yaml}]"
		log := l.apply(t, 0, silent, "--timeout=15s").Stderr
		assert.Contains(t, log, "stopped waiting for Wish default/a")
		assert.NotContains(t, log, "Note default/a")
		assert.NotContains(t, l.applyInVain(t, silent).Stderr, "Wish default/a")
	})
}
