package scenarios

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const addonCaller = `---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: NAME, annotations: {helm.sh/resource-policy: keep}}
webhooks:
	- name: guard.example.org
		admissionReviewVersions: [v1]
		sideEffects: None
		failurePolicy: Fail
		clientConfig: {service: {namespace: NAME, name: webhook}, caBundle: BUNDLE}
`

const addonConvertedCRD = `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flavours.example.org}
spec:
	group: example.org
	scope: Namespaced
	names: {kind: Flavour, plural: flavours}
	versions:
		- {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
		- {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
	conversion:
		strategy: Webhook
		webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: NAME, name: webhook}, caBundle: BUNDLE}}
`

// addonWorkload has further fields for the workload's spec, and for its pods'. Each ends in a comma.
func addonWorkload(kind, name, spec, pod string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: %[2]s}},
 template: {metadata: {labels: {app: %[2]s}}, spec: {%[4]s containers: [{name: main, image: localhost/main}]}}}}
`, kind, name, spec, pod)
}

func TestAddonsPruneLeavesWhatIsNeeded(t *testing.T) {
	l := startAddonLab(t)
	file := func(name, template string) string {
		l.chart(t, name, addonConfigMap("stays", "")+"---\n"+template)
		return fmt.Sprintf("addons: [{name: %[1]s, namespace: %[1]s, chart: %[1]s, prune: true}]", name)
	}
	caller := func(name, text string) string {
		return strings.NewReplacer("NAME", name, "BUNDLE", base64.StdEncoding.EncodeToString(l.CA.Cert)).Replace(text)
	}

	t.Run("a Secret that the chart has made, and now takes as given", func(t *testing.T) {
		user := addonWorkload("Deployment", "db", "", "volumes: [{name: login, secret: {secretName: login}}],")
		l.apply(t, 0, file("pinned", user+"---\n{apiVersion: v1, kind: Secret, metadata: {name: login}}"))
		assert.NotContains(t, l.diff(t, 0, file("pinned", user)), "delete")
		assert.Contains(t, l.apply(t, 0, file("pinned", user)).Stderr, "since Deployment pinned/db still names it")
		assert.True(t, l.exists(t, "pinned", "secret/login"))
		l.apply(t, 0, file("pinned", strings.Replace(user, "secretName: login", "secretName: login, optional: true", 1)))
		assert.False(t, l.exists(t, "pinned", "secret/login"))
	})

	t.Run("what another add-on reads later, and a namespace's default account", func(t *testing.T) {
		l.write(t, "base.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: tls}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}")
		l.write(t, "site.yaml", "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: site}, spec: {tls: [{secretName: tls}], rules: [{host: site.example}]}}")
		const file = "addons: [{name: base, pre: [%s], prune: true}, {name: site, needs: base, pre: site.yaml}]"
		l.apply(t, 0, fmt.Sprintf(file, "base.yaml"))
		l.applyInVain(t, fmt.Sprintf(file, ""))
	})

	for name, c := range map[string]struct{ inChart, byPod, object string }{
		"converted":  {inChart: addonConvertedCRD, object: "crd/flavours.example.org"},
		"kept":       {inChart: addonCaller, object: "mutatingwebhookconfiguration/kept"},
		"registered": {byPod: addonCaller, object: "mutatingwebhookconfiguration/registered"},
	} {
		t.Run("the server of a caller that stays: "+name, func(t *testing.T) {
			serveAddonWebhook(t, name, l.CA)
			l.apply(t, 0, file(name, addonWebhookServer+addonConfigMap("settings", "")+caller(name, c.inChart)))
			if c.byPod != "" {
				l.Kubectl(t, "create", "--field-manager=kyverno", "--filename", l.write(t, "caller.yaml", caller(name, c.byPod)))
			}
			assert.NotContains(t, l.diff(t, 0, file(name, "")), "delete")
			assert.Contains(t, l.apply(t, 0, file(name, "")).Stderr, "still calls Service "+name+"/webhook")
			server := []string{"service/webhook", "deployment/webhook", "configmap/settings"}
			for _, object := range server {
				assert.True(t, l.exists(t, name, object), object)
			}
			l.Kubectl(t, "delete", c.object)
			l.apply(t, 0, file(name, ""))
			for _, object := range server {
				assert.False(t, l.exists(t, name, object), object)
			}
		})
	}

	t.Run("but not a server that has a successor, or whose caller goes or can do without", func(t *testing.T) {
		serveAddonWebhook(t, "renamed", l.CA)
		goes := strings.Replace(caller("renamed", addonCaller), "helm.sh/resource-policy: keep", "", 1)
		l.apply(t, 0, file("renamed", addonWebhookServer+goes))
		l.apply(t, 0, file("renamed", strings.Replace(addonWebhookServer, "\nmetadata: {name: webhook}", "\nmetadata: {name: successor}", 1)+goes))
		assert.False(t, l.exists(t, "renamed", "deployment/webhook"))

		ignored := strings.NewReplacer("Fail", "Ignore", "{name: renamed", "{name: ignored").Replace(goes)
		l.Kubectl(t, "create", "--filename", l.write(t, "caller.yaml", ignored))
		l.apply(t, 0, file("renamed", ""))
		assert.False(t, l.exists(t, "renamed", "deployment/successor"))
		assert.False(t, l.exists(t, "renamed", "service/webhook"))
	})

	t.Run("an operator, until it has finalized what goes with it", func(t *testing.T) {
		l.write(t, "finalized/crds/buckets.yaml", addonCRD("Bucket", addonAnySchema))
		const bucket = "---\n{apiVersion: example.org/v1, kind: Bucket, metadata: {name: logs}}"
		finalizers := func(list string) {
			l.Kubectl(t, "patch", "bucket/logs", "--namespace=finalized", "--type=merge", "--field-manager=operator", "--patch", `{"metadata":{"finalizers":`+list+`}}`)
		}
		install := func() {
			l.apply(t, 0, file("finalized", addonWorkload("Deployment", "operator", "", "")+bucket))
			finalizers(`["example.org/empty"]`)
		}

		install()
		run := l.begin(t, file("finalized", ""))
		run.WaitForLog(t, "to be deleted before its controller")
		assert.True(t, l.exists(t, "finalized", "deployment/operator"))
		finalizers("null")
		require.Zero(t, run.Wait(t))
		assert.False(t, l.exists(t, "finalized", "deployment/operator"))

		install()
		assert.Contains(t, l.apply(t, 0, file("finalized", ""), "--timeout=12s").Stderr, "since the deletion of Bucket finalized/logs may need it")
		assert.Contains(t, l.applyInVain(t, file("finalized", "")).Stderr, "waits for the finalizers [example.org/empty]")
		finalizers("null")
		l.apply(t, 0, file("finalized", ""))
		assert.False(t, l.exists(t, "finalized", "deployment/operator"))
	})
}
