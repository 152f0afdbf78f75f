package scenarios

import (
	"encoding/base64"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// addonWebhookServer leads to serveAddonWebhook.
const addonWebhookServer = `
{apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: 9443}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook}
spec:
	selector: {matchLabels: {app: webhook}}
	template: {metadata: {labels: {app: webhook}}, spec: {containers: [{name: webhook, image: localhost/webhook}]}}
`

// The rule is cert-manager's.
const addonOptionalWebhook = addonWebhookServer + `{{- if .Values.webhook }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ .Release.Name }}, annotations: {{ toJson .Values.annotations }} }
webhooks:
	- name: {{ .Release.Name }}.example.org
		admissionReviewVersions: [v1]
		sideEffects: None
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }} }}
		rules: [{apiGroups: [example.org], apiVersions: [v1], resources: ["*/*"], operations: [CREATE]}]
		clientConfig: {service: {namespace: {{ .Release.Namespace }}, name: webhook}, caBundle: {{ .Values.caBundle }} }
{{- end }}
`

func TestAddonsDroppedWebhook(t *testing.T) {
	l := startAddonLab(t)
	l.chart(t, "guard", addonOptionalWebhook)
	l.write(t, "guard/crds/notes.yaml", addonCRD("Note", addonAnySchema))
	for name, annotations := range map[string]string{"none": "", "keep": "helm.sh/resource-policy: keep", "hook": "helm.sh/hook: post-install"} {
		file := func(webhook, prune bool) string {
			return fmt.Sprintf("addons: [{name: %[1]s, namespace: %[1]s, prune: %[2]t, chart: {path: guard, values: {annotations: {%[5]s}, webhook: %[3]t, caBundle: %[4]s}}}]",
				name, prune, webhook, base64.StdEncoding.EncodeToString(l.CA.Cert), annotations)
		}
		t.Run(name+": a rule for */* is probed, and a dropped webhook that answers fails nothing", func(t *testing.T) {
			run := l.begin(t, file(true, false))
			run.WaitForLog(t, `failed calling webhook "`+name+`.example.org"`)
			serveAddonWebhook(t, name, l.CA)
			require.Zero(t, run.Wait(t))
			assert.NotContains(t, run.Log(), "only its endpoint was checked")
			assert.Contains(t, l.apply(t, 0, file(false, false)).Stderr, "MutatingWebhookConfiguration "+name+" is no longer in the chart, and stays")
		})
		t.Run(name+": once its server is gone, a run without any change fails", func(t *testing.T) {
			result := l.apply(t, 1, file(false, name == "keep"))
			assert.Contains(t, result.Stdout, "is no longer in the add-on, and blocks the requests")
			if name == "keep" {
				assert.NotContains(t, result.Stdout+result.Stderr, "delete")
			} else {
				assert.Contains(t, result.Stdout, "'kubectl delete MutatingWebhookConfiguration "+name+"', or set prune")
				l.apply(t, 0, file(false, true))
			}
			assert.Equal(t, name == "keep", l.exists(t, "", "mutatingwebhookconfiguration/"+name))
		})
	}
}
