package scenarios

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"slipway/tests/lab"
)

const addonPlaceholders = addonWebhookServer + `---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NAME}
aggregationRule: {clusterRoleSelectors: [{matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}}]}
rules: []
---
{apiVersion: v1, kind: Secret, metadata: {name: NAME}, stringData: {tls.crt: ""}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: NAME, labels: {version: VERSION}}
webhooks:
	- name: idle.example.org
		admissionReviewVersions: [v1]
		sideEffects: None
		clientConfig: {service: {namespace: NAME, name: webhook}, caBundle: Cg==}
`

const addonKeyPolicy = `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: must}
spec:
	matchConstraints:
		resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps], resourceNames: [guarded]}]
	validations: [{expression: "has(object.data) && 'must' in object.data", reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: must}
spec: {policyName: must, validationActions: [Deny]}
`

func TestAddonsOtherWriters(t *testing.T) {
	l := startAddonLab(t)

	for _, step := range []string{"pre", "chart"} {
		t.Run("placeholders in "+step+" stay as their controllers filled them", func(t *testing.T) {
			serveAddonWebhook(t, step, l.CA)
			file := func(version string) string {
				l.chart(t, step, strings.NewReplacer("NAME", step, "VERSION", version).Replace(addonPlaceholders))
				path := map[string]string{"pre": "pre/templates", "chart": "chart"}[step]
				return fmt.Sprintf("addons: [{name: %[1]s, namespace: %[1]s, %[1]s: %[2]s}]", step, path)
			}
			run := l.begin(t, file("one"))
			run.WaitForLog(t, "waiting for ValidatingWebhookConfiguration")
			bundle, webhook := base64.StdEncoding.EncodeToString(l.CA.Cert), "validatingwebhookconfiguration/"+step
			l.Kubectl(t, "patch", webhook, "--field-manager=cainjector", "--patch", `{"webhooks":[{"name":"idle.example.org","clientConfig":{"caBundle":"`+bundle+`"}}]}`)
			l.Kubectl(t, "patch", "secret/"+step, "--namespace", step, "--field-manager=issuer", "--patch", `{"data":{"tls.crt":"`+bundle+`"}}`)
			require.Zero(t, run.Wait(t))
			lab.Eventually(t, time.Minute, "the rules are gathered", func() bool { return l.field(t, "", "clusterrole/"+step, ".rules[0]") != "" })
			l.applyInVain(t, file("one"))
			l.apply(t, 0, file("two"))
			assert.Equal(t, "two", l.field(t, "", webhook, ".metadata.labels.version"))
			assert.Equal(t, bundle, l.field(t, "", webhook, ".webhooks[0].clientConfig.caBundle"))
			assert.Equal(t, bundle, l.field(t, step, "secret/"+step, `.data.tls\.crt`))
		})
	}

	for name, installer := range map[string][]string{
		"applied":  {"apply"},
		"served":   {"apply", "--server-side"},
		"created":  {"create"},
		"recorded": {"create", "--save-config"},
	} {
		t.Run("what came by kubectl "+strings.Join(installer, " ")+" can be changed", func(t *testing.T) {
			file := "addons: [{name: " + name + ", pre: adopted.yaml}]"
			l.Kubectl(t, append(installer, "--filename", l.write(t, "adopted.yaml", addonConfigMap(name, "size: small, old: here")))...)
			l.apply(t, 0, file)
			l.write(t, "adopted.yaml", addonConfigMap(name, "size: large"))
			assert.Regexp(t, `(?s)-  old: here.*\+  size: large`, l.diff(t, 0, file))
			l.apply(t, 0, file)
			assert.JSONEq(t, `{"size":"large"}`, l.field(t, "default", "configmap/"+name, ".data"))
			l.applyInVain(t, file)
		})
	}

	t.Run("a manifest replaces the file that kubectl applied", func(t *testing.T) {
		const file = "addons: [{name: replaced, pre: replaced.yaml}]"
		l.Kubectl(t, "apply", "--filename", l.write(t, "replaced.yaml", addonConfigMap("replaced", "size: small, old: here")))
		l.write(t, "replaced.yaml", addonConfigMap("replaced", "size: large"))
		assert.Contains(t, l.diff(t, 0, file), "-  old: here")
		l.apply(t, 0, file)
		assert.JSONEq(t, `{"size":"large"}`, l.field(t, "default", "configmap/replaced", ".data"))
	})

	for name, c := range map[string]struct{ object, before, after, field, want string }{
		"rules": {
			object: "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NAME, labels: {%s}}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}",
			before: "tier: old", after: "",
			field: ".metadata.labels.tier", want: "",
		},
		"fewer-ports": {
			object: "{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {ports: [%s]}}",
			before: "{name: a, port: 80}, {name: b, port: 81}", after: "{name: a, port: 80}",
			field: ".spec.ports[*].port", want: "80",
		},
		"port-number": {
			object: "{apiVersion: v1, kind: Service, metadata: {name: NAME}, spec: {selector: {app: web}, ports: [{name: http, port: %s}]}}",
			before: "80", after: "8080",
			field: ".spec.ports[*].port", want: "8080",
		},
		"strategy": {
			object: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME}, spec: {replicas: 0, selector: {matchLabels: {app: NAME}}, %s" +
				"template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: web, image: web}]}}}}",
			before: "", after: "strategy: {type: Recreate}, ",
			field: ".spec.strategy", want: `{"type":"Recreate"}`,
		},
	} {
		for _, installer := range []string{"kubectl", "helm3"} {
			t.Run("the first change after "+installer+" may be of "+name, func(t *testing.T) {
				name := name + "-" + installer
				write := func(value string) string {
					l.chart(t, name, fmt.Sprintf(strings.ReplaceAll(c.object, "NAME", name), value))
					return filepath.Join(l.dir, name, "templates")
				}
				templates, file := write(c.before), "addons: [{name: "+name+", chart: "+name+"}]"
				if installer == "kubectl" {
					l.Kubectl(t, "apply", "--filename", templates)
					file = "addons: [{name: " + name + ", pre: " + name + "/templates}]"
				} else {
					l.helm(t, "install", name, filepath.Dir(templates), "--server-side=false")
				}
				write(c.after)
				assert.Regexp(t, `(?m)^\s*-  `, l.diff(t, 0, file))
				l.apply(t, 0, file)
				assert.Equal(t, c.want, l.Kubectl(t, "get", "--filename", templates, "--output", "jsonpath={"+c.field+"}"))
				l.applyInVain(t, file)
			})
		}
	}

	t.Run("such a change after kubectl create is told what to do, and that works", func(t *testing.T) {
		const service = "{apiVersion: v1, kind: Service, metadata: {name: renumbered}, spec: {ports: [{name: http, port: %d}]}}"
		const file = "addons: [{name: renumbered, pre: renumbered.yaml}]"
		write := func(port int) string { return l.write(t, "renumbered.yaml", fmt.Sprintf(service, port)) }
		l.Kubectl(t, "create", "--filename", write(80))
		write(8080)
		assert.Contains(t, l.apply(t, 1, file).Stdout, "make this change once with 'kubectl replace'")
		l.Kubectl(t, "replace", "--filename", write(8080))
		l.apply(t, 0, file)
		assert.Equal(t, "8080", l.field(t, "default", "service/renumbered", ".spec.ports[*].port"))
	})

	for name, c := range map[string]struct{ kind, whole, part, field, kept string }{
		"label": {
			kind:  "v1, kind: ConfigMap",
			whole: "}, data: {size: small}",
			part:  ", labels: {round: v%d}}",
			field: ".data.size", kept: "small",
		},
		"key": {
			kind:  "v1, kind: ConfigMap",
			whole: "}, data: {size: small}",
			part:  "}, data: {round: v%d}",
			field: ".data.size", kept: "small",
		},
		"type": {
			kind:  "v1, kind: Secret",
			whole: "}, type: Opaque, stringData: {key: a}",
			part:  ", labels: {round: v%d}}, type: Opaque",
			field: ".data.key", kept: "YQ==",
		},
		"default": {
			kind:  "v1, kind: Service",
			whole: "}, spec: {clusterIP: None, selector: {app: web}, ports: [{port: 80}]}",
			part:  ", labels: {round: v%d}}, spec: {sessionAffinity: ClientIP}",
			field: ".spec.selector.app", kept: "web",
		},
		"override": {
			kind:  "v1, kind: ConfigMap",
			whole: "}, data: {size: small, colour: red, round: none}",
			part:  "}, data: {round: v%d}",
			field: ".data.size", kept: "small",
		},
		"setting": {
			kind:  "v1, kind: Service",
			whole: "}, spec: {selector: {app: web}, ports: [{port: 80}]}",
			part:  "}, spec: {selector: {app: v%d}}",
			field: ".spec.ports[0].port", kept: "80",
		},
	} {
		t.Run("a manifest with one "+name+" leaves the rest of what kubectl applied", func(t *testing.T) {
			start := "{apiVersion: " + c.kind + ", metadata: {name: " + name
			file := "addons: [{name: " + name + ", pre: part.yaml}]"
			whole := l.write(t, "whole.yaml", start+c.whole+"}")
			l.Kubectl(t, "apply", "--filename", whole)
			for round := range 2 {
				l.write(t, "part.yaml", start+fmt.Sprintf(c.part, round)+"}")
				assert.NotRegexp(t, `(?m)^\s*-  .*`+c.kept, l.diff(t, 0, file))
				l.apply(t, 0, file)
				assert.Equal(t, c.kept, l.Kubectl(t, "get", "--filename", whole, "--output", "jsonpath={"+c.field+"}"))
			}
			l.applyInVain(t, file)
		})
	}

	t.Run("so does one that a policy would deny by itself", func(t *testing.T) {
		l.Kubectl(t, "apply", "--filename", l.write(t, "guarded.yaml", addonConfigMap("guarded", "size: small, must: stay")+addonKeyPolicy))
		lab.Eventually(t, time.Minute, "the policy holds", func() bool {
			_, err := l.CoreV1().ConfigMaps("default").Update(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "guarded"}},
				metav1.UpdateOptions{DryRun: []string{metav1.DryRunAll}})
			return apierrors.IsForbidden(err)
		})
		l.write(t, "guarded.yaml", addonConfigMap("guarded", "size: large"))
		l.apply(t, 0, "addons: [{name: guarded, pre: guarded.yaml}]")
		assert.JSONEq(t, `{"size":"large","must":"stay"}`, l.field(t, "default", "configmap/guarded", ".data"))
	})

	t.Run("so does one that the first release applied beside it", func(t *testing.T) {
		l.Kubectl(t, "apply", "--filename", l.write(t, "beside.yaml", addonConfigMap("beside", "size: small, other: here")))
		// Not by kubectl, which takes over for any manager.
		shared := applycorev1.ConfigMap("beside", "default").WithData(map[string]string{"size": "small"})
		_, err := l.CoreV1().ConfigMaps("default").Apply(t.Context(), shared, metav1.ApplyOptions{FieldManager: "slipway-addons"})
		require.NoError(t, err)
		l.write(t, "beside.yaml", addonConfigMap("beside", "size: large"))
		l.apply(t, 0, "addons: [{name: beside, pre: beside.yaml}]")
		assert.JSONEq(t, `{"size":"large","other":"here"}`, l.field(t, "default", "configmap/beside", ".data"))
	})

	t.Run("another controller's field is still a conflict", func(t *testing.T) {
		l.Kubectl(t, "apply", "--server-side", "--field-manager=kustomize-controller", "--filename", l.write(t, "theirs.yaml", addonConfigMap("theirs", "size: small")))
		l.write(t, "theirs.yaml", addonConfigMap("theirs", "size: large"))
		assert.Regexp(t, "kustomize-controller.*set forceConflicts", l.apply(t, 1, "addons: [{name: theirs, pre: theirs.yaml}]").Stdout)
		assert.Equal(t, "small", l.field(t, "default", "configmap/theirs", ".data.size"))
	})

	t.Run("so is another release's", func(t *testing.T) {
		l.chart(t, "unrelated", addonConfigMap("unrelated", "size: small"))
		l.helm(t, "install", "unrelated", filepath.Join(l.dir, "unrelated"))
		l.write(t, "theirs.yaml", addonConfigMap("unrelated", "size: large"))
		assert.Contains(t, l.apply(t, 1, "addons: [{name: theirs, pre: theirs.yaml}]").Stdout, `conflict with "helm"`)
	})

	t.Run("an empty value that a person has filled stays, but not in silence", func(t *testing.T) {
		l.write(t, "filled.yaml", addonConfigMap("filled", `allow: ""`))
		const file = "addons: [{name: filled, pre: filled.yaml, forceConflicts: %t}]"
		l.apply(t, 0, fmt.Sprintf(file, false))
		l.Kubectl(t, "patch", "configmap/filled", "--patch", `{"data":{"allow":"everyone"}}`)
		assert.Contains(t, l.applyInVain(t, fmt.Sprintf(file, false)).Stderr, ".data.allow of ConfigMap default/filled stays as kubectl-patch filled it")
		l.apply(t, 0, fmt.Sprintf(file, true))
		assert.Empty(t, l.field(t, "default", "configmap/filled", ".data.allow"))
	})

	t.Run("a key that leaves stringData leaves the Secret", func(t *testing.T) {
		const secret, file = "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {%s}}", "addons: [{name: keys, pre: keys.yaml}]"
		l.write(t, "keys.yaml", fmt.Sprintf(secret, "kept: a, revoked: b"))
		l.apply(t, 0, file)
		l.write(t, "keys.yaml", fmt.Sprintf(secret, "kept: a"))
		assert.Contains(t, l.diff(t, 0, file), "-  revoked: (hidden)")
		l.apply(t, 0, file)
		assert.JSONEq(t, `{"kept":"YQ=="}`, l.field(t, "default", "secret/keys", ".data"))
		l.applyInVain(t, file)
	})

	for step, path := range map[string]string{"pre": "rotated-pre/templates", "chart": "rotated-chart"} {
		t.Run("a password that was changed is a conflict for stringData in "+step, func(t *testing.T) {
			name := "rotated-" + step
			file := func(user string, force bool) string {
				l.chart(t, name, "{apiVersion: v1, kind: Secret, metadata: {name: "+name+"}, stringData: {password: a, user: "+user+"}}")
				return fmt.Sprintf("addons: [{name: %s, %s: %s, forceConflicts: %t}]", name, step, path, force)
			}
			l.apply(t, 0, file("a", false))
			l.Kubectl(t, "patch", "secret/"+name, "--field-manager=rotator", "--patch", `{"stringData":{"password":"b"}}`)
			assert.Contains(t, l.diff(t, 1, file("b", false)), `conflict with "rotator"`)
			assert.Contains(t, l.apply(t, 1, file("b", false)).Stdout, "set forceConflicts")
			assert.JSONEq(t, `{"password":"Yg==","user":"YQ=="}`, l.field(t, "default", "secret/"+name, ".data"))
			l.apply(t, 0, file("b", true))
			assert.JSONEq(t, `{"password":"YQ==","user":"Yg=="}`, l.field(t, "default", "secret/"+name, ".data"))
			l.applyInVain(t, file("b", false))
		})
	}

	t.Run("an object that moves from a chart to another add-on's manifests is that one's", func(t *testing.T) {
		l.chart(t, "giver", addonConfigMap("giver", "")+addonConfigMap("gift", "size: small"))
		const file = "addons: [{name: giver, chart: giver, prune: true}, {name: taker, needs: giver, pre: [%s], prune: true}]"
		l.apply(t, 0, fmt.Sprintf(file, ""))
		l.chart(t, "giver", addonConfigMap("giver", ""))
		for _, size := range []string{"small", "large"} {
			l.apply(t, 0, fmt.Sprintf(file, l.write(t, "gift.yaml", addonConfigMap("gift", "size: "+size))))
			assert.Equal(t, size, l.field(t, "default", "configmap/gift", ".data.size"))
		}
		l.apply(t, 0, fmt.Sprintf(file, ""))
		assert.False(t, l.exists(t, "default", "configmap/gift"))
	})

	t.Run("a CRD that Helm 3 or the chart's hook wrote can be changed", func(t *testing.T) {
		for kind, manager := range map[string]string{"Helmed": "helm", "Hooked": "crd-installer"} {
			l.Kubectl(t, "create", "--field-manager="+manager, "--filename", l.write(t, "crd.yaml", addonCRD(kind, addonAnySchema)))
			l.write(t, "controller/crds/"+kind+".yaml", addonCRD(kind, "deprecated: true, "+addonAnySchema))
		}
		l.apply(t, 0, "addons: [{name: hooked, chart: {path: controller, values: {hook: true}}}]")
		for _, crd := range []string{"helmeds", "hookeds"} {
			assert.Equal(t, "true", l.field(t, "", "crd/"+crd+".example.org", ".spec.versions[0].deprecated"))
		}
	})

	t.Run("a field that Helm 3 wrote leaves with the chart's", func(t *testing.T) {
		l.chart(t, "older", addonConfigMap("older", "size: small, old: here"))
		l.helm(t, "install", "older", filepath.Join(l.dir, "older"), "--server-side=false")
		l.chart(t, "older", addonConfigMap("older", "size: large"))
		l.apply(t, 0, "addons: [{name: older, chart: older}]")
		assert.JSONEq(t, `{"size":"large"}`, l.field(t, "default", "configmap/older", ".data"))
	})

	t.Run("a release takes an object that exists only when told to", func(t *testing.T) {
		l.Kubectl(t, "create", "configmap", "found", "--from-literal=size=small")
		l.chart(t, "found", addonConfigMap("found", "size: large"))
		const file = "addons: [{name: found, chart: {path: found, takeOwnership: %t}}]"
		assert.Contains(t, l.diff(t, 1, fmt.Sprintf(file, false)), "set chart.takeOwnership")
		assert.Contains(t, l.apply(t, 1, fmt.Sprintf(file, false)).Stdout, "chart.takeOwnership")
		assert.Equal(t, "small", l.field(t, "default", "configmap/found", ".data.size"))
		l.apply(t, 0, fmt.Sprintf(file, true))
		assert.Equal(t, "large", l.field(t, "default", "configmap/found", ".data.size"))
		l.applyInVain(t, fmt.Sprintf(file, false))
	})
}
