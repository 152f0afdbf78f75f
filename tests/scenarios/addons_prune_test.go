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

	t.Run("it leaves what has moved, been made anew, or come to own a claim", func(t *testing.T) {
		l.write(t, "moved.yaml", addonConfigMap("moved", ""))
		l.write(t, "others.yaml", addonConfigMap("anew", "")+addonCRD("Database", addonAnySchema)+"---\n{apiVersion: example.org/v1, kind: Database, metadata: {name: db}}")
		l.apply(t, 0, "addons: [{name: from, pre: [moved.yaml, others.yaml], prune: true}]")
		l.Kubectl(t, "delete", "configmap/anew")
		l.open(t, "default", "anew")
		l.Kubectl(t, "patch", "pvc/early", "--patch", fmt.Sprintf(
			`{"metadata":{"ownerReferences":[{"apiVersion":"example.org/v1","kind":"Database","name":"db","uid":%q}]}}`, l.field(t, "default", "database/db", ".metadata.uid")))
		l.apply(t, 0, "addons: [{name: from, prune: true}, {name: to, needs: from, pre: moved.yaml}]", "--only=from")
		for _, object := range []string{"configmap/moved", "configmap/anew", "database/db"} {
			assert.True(t, l.exists(t, "default", object), object)
		}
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
