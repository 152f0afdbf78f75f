package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/addons/source"
)

const lists = `apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Secret, metadata: {name: a}}
  - {apiVersion: v1, kind: Secret, metadata: {name: b}}
---
{apiVersion: v1, kind: PodList, items: [{metadata: {name: c}}]}
---
{apiVersion: v1, kind: List, items: []}
---
{apiVersion: example.org/v1, kind: AllowList, metadata: {name: d}}
`

func TestAFolderIsReadByNameWithItsListsAndLinks(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "b"), 0o700))
	require.NoError(t, os.Symlink("..", filepath.Join(dir, "b", "loop")))
	for name, text := range map[string]string{
		"a.YML": lists, "b/c.json": `{"apiVersion":"v1","kind":"Service","metadata":{"name":"e"}}`, "README.md": "[", ".a.yaml": "[",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	objects, err := Read(dir)
	require.NoError(t, err)
	var found []string
	for _, object := range objects {
		found = append(found, strings.TrimPrefix(object.At.String(), dir)+" "+object.Key().String())
	}
	assert.Equal(t, []string{"/a.YML:4 Secret a", "/a.YML:5 Secret b", "/a.YML:7 Pod c", "/a.YML:11 AllowList d", "/b/c.json:1 Service e"}, found)

	_, err = Read(t.TempDir())
	assert.ErrorContains(t, err, "has no file that ends in")
}

var notObjects = map[string]string{
	"words":                       "no Kubernetes object",
	"replicas: 2":                 "lacks apiVersion or kind",
	"{kind: List, items: [1]}":    "lacks apiVersion or kind",
	"{kind: List, items: {a: b}}": "no Kubernetes object",

	"{apiVersion: a/b/c, kind: Pod}":                                     "is no apiVersion",
	"{apiVersion: v1, kind: Pod, metadata: {name: 1}}":                   "in quotes",
	"{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: [1]}}":   "is not text",
	"{apiVersion: v1, kind: Pod, metadata: {generateName: a}}":           "instead of generateName",
	"{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}": "kustomize build",
}

func TestWhatIsNoObjectIsRefused(t *testing.T) {
	for text, want := range notObjects {
		documents, err := source.Parse("f", []byte(text))
		require.NoError(t, err)
		_, err = fromDocument(documents[0])
		assert.ErrorContains(t, err, want, text)
	}
}

func FuzzAnObjectHasAnIdentityOrIsRefusedByLine(f *testing.F) {
	f.Add(lists)
	f.Add("{apiVersion: a/v1, kind: A, metadata: {name: a}, spec: {secretName: b/c, containers: [{args: [1], env: [{}]}]}}")
	for text := range notObjects {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		documents, _ := source.Parse("f", []byte(text))
		for _, document := range documents {
			objects, err := fromDocument(document)
			if err != nil {
				require.Regexp(t, `^f:\d+: `, err.Error())
				continue
			}
			for _, object := range objects {
				require.NotEmpty(t, object.Key().Name)
				require.NotEmpty(t, object.Key().Kind)
				for _, reference := range object.References("default") {
					require.NotEmpty(t, reference.Name)
				}
			}
		}
	})
}
