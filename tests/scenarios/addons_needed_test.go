package scenarios

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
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

	l.Kubectl(t, "apply", "--filename", l.write(t, "sealed.yaml", strings.ReplaceAll(addonCRD("SealedSecret", addonAnySchema), "example.org", "bitnami.com")))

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

	t.Run("what is needed at one remove", func(t *testing.T) {
		mounting := func(name string) string {
			return addonWorkload("Deployment", name, "", "volumes: [{name: a, secret: {secretName: "+name+"}}],")
		}
		const secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}}\n"
		const sealed = "---\n{apiVersion: bitnami.com/v1, kind: SealedSecret, metadata: {name: %s, finalizers: [example.org/unseal]}}\n"
		stays := mounting("sealed") + "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: puller}, imagePullSecrets: [{name: registry}]}\n"
		l.apply(t, 0, file("removed", stays+fmt.Sprintf(secret+secret+secret, "registry", "kept", "unused")+
			strings.Replace(mounting("kept"), "{name: kept}", "{name: kept, annotations: {helm.sh/resource-policy: keep}}", 1)+
			fmt.Sprintf(sealed+sealed, "sealed", "kept")))
		l.apply(t, 0, file("removed", stays))
		for _, object := range []string{"secret/registry", "secret/kept", "sealedsecret/sealed", "sealedsecret/kept"} {
			assert.True(t, l.exists(t, "removed", object), object)
		}
		assert.False(t, l.exists(t, "removed", "secret/unused"))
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

	t.Run("the server of a caller whose owner is dropped, and kept", func(t *testing.T) {
		const role = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: owned, annotations: {helm.sh/resource-policy: keep}}}"
		l.apply(t, 0, file("owned", addonWebhookServer+role))
		owner := "ownerReferences: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: owned, uid: " + l.field(t, "", "clusterrole/owned", ".metadata.uid") + "}]"
		registered := strings.Replace(caller("owned", addonCaller), "annotations: {helm.sh/resource-policy: keep}", owner, 1)
		l.Kubectl(t, "create", "--field-manager=kyverno", "--filename", l.write(t, "caller.yaml", registered))
		assert.Contains(t, l.apply(t, 0, file("owned", "")).Stderr, "still calls Service owned/webhook")
		assert.True(t, l.exists(t, "owned", "deployment/webhook"))
	})

	t.Run("but not a server that has a successor, or whose caller goes or can do without", func(t *testing.T) {
		serveAddonWebhook(t, "renamed", l.CA)
		goes := strings.Replace(caller("renamed", addonCaller), "helm.sh/resource-policy: keep", "", 1)
		l.apply(t, 0, file("renamed", addonWebhookServer+goes))
		l.apply(t, 0, file("renamed", strings.Replace(addonWebhookServer, "\nmetadata: {name: webhook}", "\nmetadata: {name: successor}", 1)+goes))
		assert.False(t, l.exists(t, "renamed", "deployment/webhook"))

		relabelled := strings.NewReplacer("\nmetadata: {name: webhook}", "\nmetadata: {name: relabelled}", "app: webhook", "app: relabelled").Replace(addonWebhookServer)
		assert.Contains(t, l.diff(t, 0, file("renamed", relabelled+goes)), "delete Deployment renamed/successor")

		ignored := strings.NewReplacer("Fail", "Ignore", "{name: renamed", "{name: ignored").Replace(goes)
		l.Kubectl(t, "create", "--filename", l.write(t, "caller.yaml", ignored))
		l.apply(t, 0, file("renamed", ""))
		assert.False(t, l.exists(t, "renamed", "deployment/successor"))
		assert.False(t, l.exists(t, "renamed", "service/webhook"))
	})

	l.Kubectl(t, "apply", "--filename", l.write(t, "buckets.yaml", addonCRD("Bucket", addonAnySchema)))
	const bucket = "---\n{apiVersion: example.org/v1, kind: Bucket, metadata: {name: logs}, spec: {secretName: key}}\n"
	operator := addonWorkload("Deployment", "operator", "", "")
	setFinalizers := func(t *testing.T, namespace, list string) {
		l.Kubectl(t, "patch", "bucket/logs", "--namespace", namespace, "--type=merge", "--field-manager=operator", "--patch", `{"metadata":{"finalizers":`+list+`}}`)
	}
	const finalizer = `["example.org/empty"]`

	for name, needed := range map[string]struct{ manifest, object string }{
		"operated": {operator, "deployment/operator"},
		"unlocked": {"---\n{apiVersion: v1, kind: Secret, metadata: {name: key}}\n", "secret/key"},
	} {
		install := func(t *testing.T) {
			l.apply(t, 0, file(name, needed.manifest+bucket))
			setFinalizers(t, name, finalizer)
		}
		t.Run(needed.object+", until a finalizer has run", func(t *testing.T) {
			install(t)
			other := addonWorkload("Deployment", "other", "", "")
			run := l.begin(t, file(name, other))
			run.WaitForLog(t, "to be deleted before its controller")
			assert.True(t, l.exists(t, name, needed.object))
			setFinalizers(t, name, "null")
			require.Zero(t, run.Wait(t))
			assert.False(t, l.exists(t, name, needed.object))
			l.applyInVain(t, file(name, other))
		})
		t.Run(needed.object+", beyond the run if the finalizer is slow", func(t *testing.T) {
			install(t)
			l.apply(t, 0, file(name, ""), "--timeout=12s")
			assert.Contains(t, l.applyInVain(t, file(name, "")).Stderr, "waits for the finalizers [example.org/empty]")
			assert.True(t, l.exists(t, name, needed.object))
			setFinalizers(t, name, "null")
			l.apply(t, 0, file(name, ""))
			assert.False(t, l.exists(t, name, needed.object))
		})
	}

	t.Run("but not a custom resource that a finalizer waits for", func(t *testing.T) {
		l.apply(t, 0, file("used", operator+bucket+strings.Replace(bucket, "logs", "user", 1)))
		setFinalizers(t, "used", finalizer)
		run := l.begin(t, file("used", ""))
		lab.Eventually(t, time.Minute, "its user is pruned", func() bool { return !l.exists(t, "used", "bucket/user") })
		setFinalizers(t, "used", "null")
		require.Zero(t, run.Wait(t))
		assert.False(t, l.exists(t, "used", "deployment/operator"))
	})

	t.Run("nor an operator for a later add-on's custom resource that stays", func(t *testing.T) {
		const file = "addons: [{name: idle, namespace: idle, pre: [%s], prune: true}, {name: archive, namespace: idle, needs: idle, pre: [%s], prune: true}]"
		kept := strings.Replace(bucket, "logs", "logs, annotations: {helm.sh/resource-policy: keep}", 1)
		l.apply(t, 0, fmt.Sprintf(file, l.write(t, "operator.yaml", operator), l.write(t, "bucket.yaml", kept)))
		setFinalizers(t, "idle", finalizer)
		l.apply(t, 0, fmt.Sprintf(file, "", ""))
		assert.False(t, l.exists(t, "idle", "deployment/operator"))
	})

	t.Run("a custom resource that only the chart's upgrades have, while pre drops a workload", func(t *testing.T) {
		l.chart(t, "upgraded", addonConfigMap("stays", "")+"{{ if .Release.IsUpgrade }}\n"+bucket+"{{ end }}")
		const file = "addons: [{name: upgraded, namespace: upgraded, pre: %s, chart: {path: upgraded, values: {round: %d}}, prune: true}]"
		for round := range 2 {
			l.apply(t, 0, fmt.Sprintf(file, l.write(t, "early.yaml", operator), round))
		}
		setFinalizers(t, "upgraded", finalizer)
		l.apply(t, 0, fmt.Sprintf(file, l.write(t, "early.yaml", addonConfigMap("early", "")), 2))
		assert.True(t, l.exists(t, "upgraded", "bucket/logs"))
		assert.False(t, l.exists(t, "upgraded", "deployment/operator"))
	})

	t.Run("an operator, until a later add-on has pruned its custom resources", func(t *testing.T) {
		const file = "addons: [{name: operator, pre: [%s], prune: true}, {name: buckets, needs: operator, pre: [%s], prune: true}]"
		l.apply(t, 0, fmt.Sprintf(file, l.write(t, "operator.yaml", operator), l.write(t, "bucket.yaml", bucket)))
		setFinalizers(t, "default", finalizer)
		run := l.begin(t, fmt.Sprintf(file, "", ""))
		run.WaitForLog(t, "to be deleted before its controller")
		assert.Contains(t, run.Log(), "operator: pruning is put off, since the deletion of Bucket default/logs")
		assert.True(t, l.exists(t, "default", "deployment/operator"))
		setFinalizers(t, "default", "null")
		require.Zero(t, run.Wait(t))
		assert.False(t, l.exists(t, "default", "deployment/operator"))
		l.applyInVain(t, fmt.Sprintf(file, "", ""))
	})

	const sealed = "---\n{apiVersion: bitnami.com/v1, kind: SealedSecret, metadata: {name: key, finalizers: [example.org/unseal]}}\n"
	for name, beside := range map[string]string{"sealed": operator, "alone": ""} {
		t.Run("what makes a Secret, until the other finalizers have run: "+name, func(t *testing.T) {
			l.apply(t, 0, file(name, beside+strings.Replace(bucket, "secretName: key", "", 1)+sealed))
			setFinalizers(t, name, finalizer)
			run := l.begin(t, file(name, ""))
			run.WaitForLog(t, "to be deleted before its controller")
			assert.True(t, l.exists(t, name, "sealedsecret/key"))
			setFinalizers(t, name, "null")
			run.WaitForLog(t, "SealedSecret "+name+"/key to be deleted before its controller")
			assert.Equal(t, beside != "", l.exists(t, name, "deployment/operator"))
			l.Kubectl(t, "patch", "sealedsecret/key", "--namespace", name, "--type=merge", "--patch", `{"metadata":{"finalizers":null}}`)
			require.Zero(t, run.Wait(t))
			assert.False(t, l.exists(t, name, "deployment/operator"))
		})
	}

	t.Run("what makes a Secret, while a caller needs its server", func(t *testing.T) {
		l.apply(t, 0, file("served", addonWebhookServer+sealed))
		l.Kubectl(t, "create", "--field-manager=kyverno", "--filename", l.write(t, "caller.yaml", caller("served", addonCaller)))
		assert.Contains(t, l.apply(t, 0, file("served", "")).Stderr, "still calls Service served/webhook")
		assert.True(t, l.exists(t, "served", "sealedsecret/key"))
	})
}
