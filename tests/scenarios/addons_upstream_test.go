package scenarios

import (
	"fmt"
	"path/filepath"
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
		assert.Regexp(t, `(?s)update ConfigMap default/curious.*\+  zone: south`, l.diff(t, 0, file))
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

	t.Run("a chart that asks for an API which it brings itself, or a later add-on", func(t *testing.T) {
		asking := func(kind string) string {
			return fmt.Sprintf("{{ if .Capabilities.APIVersions.Has `example.org/v1/%[1]s` }}\n---\n{apiVersion: example.org/v1, kind: %[1]s, metadata: {name: asked}}\n{{ end }}\n", kind)
		}
		l.chart(t, "asker", addonCRD("Own", addonAnySchema)+asking("Own")+asking("Scrape"))
		l.write(t, "scrapes.yaml", addonCRD("Scrape", addonAnySchema))
		const file = "addons: [{name: asker, chart: asker}, {name: scrapes, needs: asker, pre: scrapes.yaml}]"
		l.apply(t, 0, file)
		assert.Contains(t, l.diff(t, 0, file), "asker: upgrade the release, create 2")
		l.apply(t, 0, file)
		l.Kubectl(t, "get", "own/asked", "scrape/asked")
		l.applyInVain(t, file)
	})

	t.Run("two charts that make an object only if it is missing", func(t *testing.T) {
		for _, name := range []string{"early", "late"} {
			l.chart(t, name, addonConfigMap(name, "")+"{{ if not (lookup `scheduling.k8s.io/v1` `PriorityClass` `` `shared`) }}\n---\n"+
				"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: shared}, value: 10}\n{{ end }}")
		}
		l.apply(t, 2, "addons: [{name: early, chart: early}, {name: late, chart: late}]")
		const file = "addons: [{name: early, chart: early, prune: true}, {name: late, needs: early, chart: late, prune: true}]"
		assert.Contains(t, l.diff(t, 0, file), "late: install the release, create 1")
		l.apply(t, 0, file)
		l.applyInVain(t, file)
		assert.True(t, l.exists(t, "", "priorityclass/shared"))
	})

	t.Run("lists with a blank or a repeated key", func(t *testing.T) {
		l.write(t, "lists.yaml", "{apiVersion: v1, kind: Service, metadata: {name: lists}, spec: {ports: [{port: 80, protocol: }]}}\n"+
			addonWorkload("Deployment", "lists", "", "imagePullSecrets: [{name: }, {name: a}, {name: a}], "+
				"hostAliases: [{ip: 192.0.2.1, hostnames: [a]}, {ip: 192.0.2.1, hostnames: [b]}], "+
				"initContainers: [{name: init, image: init, ports: [{containerPort: 80, protocol: ''}]}],"))
		const file = "addons: [{name: lists, pre: lists.yaml}]"
		l.apply(t, 0, file)
		l.applyInVain(t, file)
		assert.Equal(t, `["a","b"]`, l.field(t, "default", "deployment/lists", ".spec.template.spec.hostAliases[*].hostnames"))
	})

	for name, c := range map[string]struct{ kind, strategy string }{
		"recreated": {"Deployment", "strategy: {type: Recreate},"},
		"emptied":   {"Deployment", "strategy: {type: Recreate, rollingUpdate: },"},
		"stateful":  {"StatefulSet", "updateStrategy: {type: OnDelete},"},
		"drivers":   {"DaemonSet", "updateStrategy: {type: OnDelete},"},
	} {
		t.Run("a "+c.kind+" that changes to "+c.strategy, func(t *testing.T) {
			file := "addons: [{name: " + name + ", chart: " + name + "}]"
			l.chart(t, name, addonWorkload(c.kind, name, "", ""))
			// The lab has no controller for StatefulSets, and one with OnDelete is not awaited.
			if c.kind == "StatefulSet" {
				l.helm(t, "install", name, filepath.Join(l.dir, name), "--server-side=true")
			} else {
				l.apply(t, 0, file)
			}
			l.chart(t, name, addonWorkload(c.kind, name, c.strategy, "hostname: changed,"))
			assert.Contains(t, l.diff(t, 0, file), "-    type: RollingUpdate")
			l.apply(t, 0, file)
			assert.Equal(t, "changed", l.field(t, "default", c.kind+"/"+name, ".spec.template.spec.hostname"))
			l.applyInVain(t, file)
		})
	}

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
