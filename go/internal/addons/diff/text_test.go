package diff

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func parsed(t *testing.T, kind, fields string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte("{apiVersion: v1, kind: "+kind+", "+fields+"}"), &object.Object))
	return object
}

func TestASecretShowsOnlyWhichValuesChange(t *testing.T) {
	before := parsed(t, "Secret", `data: {same: b25l, changed: b25l, dropped: b25l},
		metadata: {name: s, annotations: {kubectl.kubernetes.io/last-applied-configuration: b25l}}`)
	after := parsed(t, "Secret", "metadata: {name: s}, stringData: {same: one, changed: two, added: two}")
	assert.Equal(t, `@@ -1,7 +1,7 @@
 apiVersion: v1
 data:
-  changed: (hidden)
-  dropped: (hidden)
+  added: (hidden)
+  changed: (hidden, changed)
   same: (hidden)
 kind: Secret
 metadata:
`, unified(before, after))
	assert.NotRegexp(t, "b25l|one|two|dHdv", unified(before, nil)+unified(nil, after))
}

func TestAValueCannotSteerTheTerminal(t *testing.T) {
	text := unified(nil, parsed(t, "ConfigMap", `metadata: {name: m}, data: {motd: "one\n\e[2J\rtwo"}`))
	assert.Contains(t, text, `+  motd: "one\n\e[2J\rtwo"`)
}
