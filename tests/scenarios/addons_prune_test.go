package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const addonPreciousObjects = `---
{apiVersion: v1, kind: Namespace, metadata: {name: NAME}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: NAME}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: NAME, annotations: {helm.sh/resource-policy: keep}}}
`

func TestAddonsPrune(t *testing.T) {
	l := startAddonLab(t)

	for step, kind := range map[string]string{"pre": "Early", "chart": "Middle", "post": "Late"} {
		t.Run("it removes what "+step+" has dropped, but never what holds data", func(t *testing.T) {
			name := strings.ToLower(kind)
			path := name + map[bool]string{false: "/templates"}[step == "chart"]
			file := func(prune bool) string {
				return fmt.Sprintf("addons: [{name: %s, %s: %s, prune: %t}]", name, step, path, prune)
			}
			stays := addonConfigMap(name+"-stays", "")
			l.chart(t, name, stays+addonConfigMap(name, "")+addonCRD(kind, addonAnySchema)+strings.ReplaceAll(addonPreciousObjects, "NAME", name))
			l.apply(t, 0, file(false))
			l.chart(t, name, stays)
			l.apply(t, 0, file(false))
			require.True(t, l.exists(t, "default", "configmap/"+name))

			assert.Contains(t, l.diff(t, 0, file(true)), name+": delete 1\n")
			assert.Contains(t, l.apply(t, 0, file(true)).Stderr, "pruned ConfigMap default/"+name)
			assert.False(t, l.exists(t, "default", "configmap/"+name))
			for _, object := range []string{"configmap/%s-stays", "crd/%ss.example.org", "namespace/%s", "pvc/%s", "secret/%s"} {
				assert.True(t, l.exists(t, "default", fmt.Sprintf(object, name)), object)
			}
			l.applyInVain(t, file(true))
		})
	}

	t.Run("it leaves what has moved, been made anew, or is someone else's too", func(t *testing.T) {
		l.Kubectl(t, "create", "configmap", "labelled", "--from-literal=precious=data")
		const account = "---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: %s}}\n"
		l.Kubectl(t, "apply", "--filename", l.write(t, "accounts.yaml", fmt.Sprintf(account+account, "annotated, annotations: {role: admin}", "adopted")))
		l.write(t, "accounts.yaml", fmt.Sprintf(account+account, "annotated, labels: {team: a}", "adopted, labels: {team: a}"))
		l.write(t, "moved.yaml", addonConfigMap("moved", ""))
		l.write(t, "filed.yaml", addonConfigMap("filed", ""))
		l.write(t, "others.yaml", addonConfigMap("anew", "")+addonConfigMap("labelled, labels: {team: a}", "")+addonConfigMap("edited", "a: b")+
			"---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: bare}}")
		l.apply(t, 0, "addons: [{name: from, pre: [moved.yaml, filed.yaml, others.yaml, accounts.yaml], prune: true}]")
		l.Kubectl(t, "delete", "configmap/anew")
		l.Kubectl(t, "create", "configmap", "anew", "--from-literal=precious=data")
		l.Kubectl(t, "patch", "configmap/edited", "--patch", `{"data":{"c":"d"}}`)
		l.apply(t, 0, "addons: [{name: of-another-file, pre: filed.yaml, prune: true}]")
		log := l.apply(t, 0, "addons: [{name: from, prune: true}, {name: to, needs: from, pre: moved.yaml}]", "--only=from").Stderr
		assert.Contains(t, log, "since kubectl-create has written a part of it")
		for _, name := range []string{"moved", "filed", "anew", "labelled"} {
			assert.True(t, l.exists(t, "default", "configmap/"+name), name)
		}
		assert.True(t, l.exists(t, "default", "serviceaccount/annotated"))
		assert.False(t, l.exists(t, "default", "serviceaccount/adopted"))
		assert.False(t, l.exists(t, "default", "configmap/edited"))
		assert.False(t, l.exists(t, "default", "serviceaccount/bare"))
	})

	t.Run("it leaves what owns a claim or a Namespace, at any remove", func(t *testing.T) {
		l.write(t, "owners.yaml", addonConfigMap("database", "")+"---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: tenant}}")
		l.apply(t, 0, "addons: [{name: owners, pre: owners.yaml, prune: true}]")
		l.open(t, "default", "between")
		own := func(apiVersion, kind, name, owned string) {
			l.Kubectl(t, "patch", owned, "--patch", fmt.Sprintf(`{"metadata":{"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q}]}}`,
				apiVersion, kind, name, l.field(t, "default", kind+"/"+name, ".metadata.uid")))
		}
		own("v1", "ConfigMap", "database", "configmap/between")
		own("v1", "ConfigMap", "between", "pvc/early")
		own("rbac.authorization.k8s.io/v1", "ClusterRole", "tenant", "namespace/early")
		l.applyInVain(t, "addons: [{name: owners, prune: true}]")
	})

	t.Run("it leaves a password that the chart makes only once", func(t *testing.T) {
		l.chart(t, "once", addonConfigMap("once", "version: {{ .Values.version }} ")+`{{ if not (lookup "v1" "Secret" "default" "once") }}---
{apiVersion: v1, kind: Secret, metadata: {name: once}, stringData: {password: {{ randAlpha 16 }} }}{{ end }}`)
		const file = "addons: [{name: once, chart: {path: once, values: {version: %s}}, prune: true}]"
		l.apply(t, 0, fmt.Sprintf(file, "one"))
		password := l.field(t, "default", "secret/once", ".data.password")
		assert.NotContains(t, l.diff(t, 0, fmt.Sprintf(file, "two")), "Secret")
		l.apply(t, 0, fmt.Sprintf(file, "two"))
		l.applyInVain(t, fmt.Sprintf(file, "two"))
		assert.Equal(t, password, l.field(t, "default", "secret/once", ".data.password"))
	})

	t.Run("it leaves what a chart may have that cannot be rendered yet", func(t *testing.T) {
		l.write(t, "handed.yaml", addonConfigMap("handed", ""))
		l.write(t, "zone.yaml", addonConfigMap("zone", "name: north"))
		l.apply(t, 0, "addons: [{name: giver, pre: handed.yaml, prune: true}]")
		uid := l.field(t, "default", "configmap/handed", ".metadata.uid")
		l.chart(t, "taker", addonConfigMap("handed", `zone: {{ (lookup "v1" "ConfigMap" "default" "zone").data.name }} `))
		l.apply(t, 0, "addons: [{name: giver, pre: zone.yaml, prune: true}, {name: taker, needs: giver, chart: {path: taker, takeOwnership: true}}]")
		assert.Equal(t, uid, l.field(t, "default", "configmap/handed", ".metadata.uid"))
	})

	t.Run("it removes what moved from the chart to a manifest, and then left", func(t *testing.T) {
		const file = "addons: [{name: mover, chart: {path: controller, values: {extra: %t}}, post: [%s], prune: true}]"
		l.apply(t, 0, fmt.Sprintf(file, true, ""))
		l.apply(t, 0, fmt.Sprintf(file, false, l.write(t, "extra.yaml", addonConfigMap("mover-extra", "a: b"))))
		l.apply(t, 0, fmt.Sprintf(file, false, ""))
		assert.False(t, l.exists(t, "default", "configmap/mover-extra"))
	})

	t.Run("an add-on that fails keeps what its old pods may need", func(t *testing.T) {
		const file = "addons: [{name: app, chart: {path: controller, values: {%s}}, prune: true}]"
		l.apply(t, 0, fmt.Sprintf(file, "extra: true"))
		waiting := fmt.Sprintf(file, "exporter: {config: {name: gate}}")
		l.apply(t, 1, waiting, "--timeout=4s")
		assert.True(t, l.exists(t, "default", "configmap/app-extra"))
		l.open(t, "default", "gate")
		l.apply(t, 0, waiting)
		assert.False(t, l.exists(t, "default", "configmap/app-extra"))
	})

	t.Run("it reads format 1 of the inventory", func(t *testing.T) {
		l.Kubectl(t, "apply", "--server-side", "--field-manager=slipway-addons", "--filename", l.write(t, "stored.yaml", addonConfigMap("stored", "a: b")))
		l.Kubectl(t, "create", "configmap", "slipway-addons.default.stored", "--namespace=kube-system",
			`--from-literal=objects-1.json=[{"step":"pre","kind":"ConfigMap","namespace":"default","name":"stored"}]`)
		l.apply(t, 0, "addons: [{name: stored, prune: true}]")
		assert.False(t, l.exists(t, "default", "configmap/stored"))
	})
}
