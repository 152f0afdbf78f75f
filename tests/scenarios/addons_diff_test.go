package scenarios

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAddonsDiff(t *testing.T) {
	l := startAddonLab(t)
	l.write(t, "notes.yaml", addonCRD("Note", addonAnySchema))
	l.write(t, "note.yaml", "{apiVersion: example.org/v1, kind: Note, metadata: {name: first}}")
	file := func(greeting, password string) string {
		l.write(t, "secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {user: swordfish, password: "+password+"}}")
		return fmt.Sprintf(`
		addons:
			- {name: base, pre: notes.yaml}
			- {name: app, namespace: app, needs: base, pre: secret.yaml, chart: {path: controller, values: {greeting: %s, hook: true}}, post: note.yaml}
			- {name: other, pre: metrics.yaml}`, greeting)
	}
	const secrets = "swordfish|c3dvcmRmaXNo|hunter|aHVudGVy|8675309"

	t.Run("on an empty cluster it shows all as new", func(t *testing.T) {
		text := l.diff(t, 0, file("hello", "hunter2"))
		assert.Contains(t, text, "base: create 1\nother: create 1\napp: install the release, create 5\napp: its hooks would run: Job app/app-hook\n")
		assert.Contains(t, text, "+  greeting: hello\n")
		assert.NotRegexp(t, secrets, text)
	})

	t.Run("only the chosen add-on is applied, with its needs if asked", func(t *testing.T) {
		assert.NotContains(t, l.diff(t, 0, file("hello", "hunter2"), "--only=other"), "app")
		l.apply(t, 0, file("hello", "hunter2"), "--only=app", "--with-needs")
		assert.True(t, l.exists(t, "app", "note/first"))
		assert.False(t, l.exists(t, "default", "configmap/metrics"))
		assert.Equal(t, "ready    app: unchanged\n", l.apply(t, 0, file("hello", "hunter2"), "--only=app").Stdout)
		l.apply(t, 0, file("hello", "hunter2"))
	})

	t.Run("after a run it shows nothing", func(t *testing.T) {
		assert.Equal(t, "base: unchanged\nother: unchanged\napp: unchanged\n", l.diff(t, 0, file("hello", "hunter2")))
	})

	t.Run("it shows each change, and no Secret's value", func(t *testing.T) {
		text := l.diff(t, 0, file("again", "hunter3"))
		assert.Contains(t, text, "-  greeting: hello\n+  greeting: again\n")
		assert.Contains(t, text, "+  password: (hidden, changed)\n   user: (hidden)\n")
		assert.Contains(t, text, "app: upgrade the release, update 2\n")

		encoded := l.diff(t, 0, file("again", "hunter3"), "--output=json", "--only=app")
		var report struct {
			Addons []struct {
				Name, Release string
				Changes       []struct{ Object, Action string }
			}
		}
		require.NoError(t, json.Unmarshal([]byte(encoded), &report))
		assert.Equal(t, "{[{app upgrade [{Secret app/login update} {ConfigMap app/app-settings update}]}]}", fmt.Sprint(report))
		assert.NotRegexp(t, secrets, text+encoded)
	})

	t.Run("it fails where the server would refuse", func(t *testing.T) {
		text := l.diff(t, 1, file("hello", "8675309"))
		assert.Contains(t, text, "update Secret app/login would fail: the value of stringData.password is not text")
		assert.NotRegexp(t, secrets, text)
	})

	t.Run("an earlier change excuses no mistake, and a Secret's is named without its value", func(t *testing.T) {
		l.write(t, "new.yaml", addonConfigMap("new", ""))
		const secret = "{apiVersion: v1, kind: Secret, metadata: {name: bad}, %s}"
		for template, want := range map[string]string{
			fmt.Sprintf(secret, "stringData: [{value: hunter}]"):                        "its stringData is no map",
			fmt.Sprintf(secret, "data: {password: hunter!}"):                            "the value of data.password is not base64",
			"{apiVersion: apps/v1, kind: Deploymnet, metadata: {name: bad}}":            `no matches for kind "Deploymnet"`,
			addonConfigMap("bad, annotations: {helm.sh/hook: pre-install}", "'a b': c"): "a valid config key",
		} {
			l.chart(t, "bad", template)
			text := l.diff(t, 1, "addons: [{name: bad, pre: new.yaml, chart: bad}]")
			assert.Contains(t, text, want)
			assert.NotRegexp(t, secrets, text)
		}
	})
}
