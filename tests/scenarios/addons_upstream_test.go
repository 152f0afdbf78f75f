package scenarios

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

const addonCuriousChart = `
{{- $kept := lookup "v1" "Secret" .Release.Namespace "kept" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: curious, annotations: {order: {{ dict "a" 1 "b" 2 "c" 3 "d" 4 | keys | join "-" }} }}
data:
	zone: {{ (lookup "v1" "ConfigMap" .Release.Namespace "site").data.zone }}
	monitors: {{ .Capabilities.APIVersions.Has "example.org/v1/Monitor" | quote }}
---
apiVersion: v1
kind: Secret
metadata: {name: kept}
data:
	password: {{ if $kept }}{{ $kept.data.password }}{{ else }}{{ randAlphaNum 16 | b64enc }}{{ end }}
---
apiVersion: v1
kind: Secret
metadata: {name: fresh}
stringData:
	token: {{ randAlphaNum 16 | quote }}
	made: {{ now | date "2006-01-02 15:04:05" | quote }}
	ca: {{ (genCA "ca" 1).Cert | quote }}
`

// As in Gateway API's bundle, the policy stands before the CRDs, and has a say in them.
const addonCRDPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: safe-upgrades}
spec:
	matchConstraints:
		resourceRules: [{apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [customresourcedefinitions]}]
	validations: [{expression: "!(object.spec.names.kind in [%s])"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: safe-upgrades}
spec: {policyName: safe-upgrades, validationActions: [Deny]}
`

func TestAddonsWhatKubectlAndHelmAccept(t *testing.T) {
	l := startAddonLab(t)

	t.Run("a key whose children are commented out", func(t *testing.T) {
		crd := addonCRD("Pool", "schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {limits: {type: object}, size: {type: integer}}}}}}")
		const pool = "---\napiVersion: example.org/v1\nkind: Pool\nmetadata:\n\tname: %s\n\tlabels:\nspec:\n\tsize: 3\n\tlimits:\n\t\t# cpu: 1\n"
		l.write(t, "pool.yaml", crd+fmt.Sprintf(pool, "plain"))
		l.chart(t, "pools", fmt.Sprintf(pool, "charted"))
		const file = "addons: [{name: pools, pre: pool.yaml, chart: pools}]"
		l.apply(t, 0, file)
		assert.JSONEq(t, `{"size":3}`, l.field(t, "default", "pool/plain", ".spec"))
		assert.JSONEq(t, `{"size":3}`, l.field(t, "default", "pool/charted", ".spec"))
		l.applyInVain(t, file)
	})

	t.Run("a chart is upgraded when the cluster changes its rendering, and only then", func(t *testing.T) {
		l.chart(t, "curious", addonCuriousChart)
		l.write(t, "site.yaml", addonConfigMap("site", "zone: north"))
		const file = "addons: [{name: curious, pre: site.yaml, chart: curious}]"
		l.apply(t, 0, file)
		assert.JSONEq(t, `{"zone":"north","monitors":"false"}`, l.field(t, "default", "configmap/curious", ".data"))
		assert.Equal(t, "a-b-c-d", l.field(t, "default", "configmap/curious", ".metadata.annotations.order"))
		password := l.field(t, "default", "secret/kept", ".data.password")
		l.applyInVain(t, file)

		l.write(t, "site.yaml", addonConfigMap("site", "zone: south"))
		l.apply(t, 0, file)
		assert.Equal(t, "south", l.field(t, "default", "configmap/curious", ".data.zone"))
		l.write(t, "monitors.yaml", addonCRD("Monitor", addonAnySchema))
		l.apply(t, 0, "addons: [{name: monitors, pre: monitors.yaml}]")
		l.apply(t, 0, file)
		assert.Equal(t, "true", l.field(t, "default", "configmap/curious", ".data.monitors"))
		l.applyInVain(t, file)
		assert.Equal(t, password, l.field(t, "default", "secret/kept", ".data.password"))
		assert.Len(t, l.revisions(t, "default", "curious"), 3)
	})

	t.Run("two charts with one CRD, and one of their own each", func(t *testing.T) {
		for _, kind := range []string{"Left", "Right"} {
			name := strings.ToLower(kind)
			l.chart(t, name, fmt.Sprintf("{apiVersion: example.org/v1, kind: %s, metadata: {name: own}}\n---\n"+
				"{apiVersion: example.org/v1, kind: Feature, metadata: {name: %s}}", kind, name))
			l.write(t, name+"/crds/all.yaml", addonCRD("Feature", addonAnySchema)+addonCRD(kind, addonAnySchema))
		}
		const file = "addons: [{name: left, chart: left}, {name: right, chart: right}]"
		l.apply(t, 0, file)
		l.Kubectl(t, "get", "left/own", "right/own", "feature/left", "feature/right")
		l.applyInVain(t, file)
	})

	t.Run("a hook that never ends is named, and not the clean-up after it", func(t *testing.T) {
		const marks = "annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}"
		l.chart(t, "stuck", addonConfigMap("stuck, "+marks, "")+"---\n{apiVersion: v1, kind: Pod, metadata: {name: stuck, "+marks+"}, "+
			"spec: {serviceAccountName: stuck, containers: [{name: a, image: localhost/a}]}}")
		l.Kubectl(t, "create", "serviceaccount", "stuck")
		assert.Contains(t, l.apply(t, 1, "addons: [{name: stuck, chart: stuck}]", "--timeout=6s").Stdout, "waiting for Pod default/stuck to complete")
	})

	t.Run("a policy does not deny the CRDs that come with it", func(t *testing.T) {
		const file = "addons: [{name: gateway, pre: bundle.yaml}]"
		l.write(t, "bundle.yaml", fmt.Sprintf(addonCRDPolicy, "'Route', 'Listener'")+addonCRD("Route", addonAnySchema))
		l.apply(t, 0, file)
		listeners := l.write(t, "listeners.yaml", addonCRD("Listener", addonAnySchema))
		lab.Eventually(t, time.Minute, "the policy is in force", func() bool {
			return lab.Run(t, "kubectl", "--kubeconfig", l.Kubeconfig, "create", "--dry-run=server", "--filename", listeners).Code != 0
		})
		assert.Contains(t, l.applyInVain(t, file).Stderr, "the policy safe-upgrades denies any update")

		l.write(t, "bundle.yaml", fmt.Sprintf(addonCRDPolicy, "'Other'")+addonCRD("Route", addonAnySchema)+addonCRD("Listener", addonAnySchema))
		l.apply(t, 0, file)
		assert.True(t, l.exists(t, "", "crd/listeners.example.org"))
	})
}
