package spec

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/addons/source"
)

func parseText(text string) (*File, error) {
	documents, err := source.Parse("dir/f", []byte(text))
	if err != nil {
		return nil, err
	}
	return parse("dir/f", documents)
}

const everyKey = `
timeout: 1h
kubeVersion: 1.30
addons:
  - &first
    name: first
    namespace: shared
  - <<: *first
    name: second
    needs: first
    timeout: 90
    pre: [a.yaml, /b]
    chart: {path: ../chart, values: {replicas: 2}, valuesFiles: v.yaml, timeout: 1m, skipCRDs: true}
    post:
    probes: [p.yaml]
    notNeeded: [Secret/later]
    forceConflicts: yes
    ready: [{apiVersion: v1, kind: Pod, name: p, condition: Ready, status: false, jsonPath: status.phase, value: Running}]
`

func TestEveryKeyIsRead(t *testing.T) {
	file, err := parseText(everyKey)
	require.NoError(t, err)
	assert.Equal(t, time.Hour, file.Timeout.Duration)
	assert.Equal(t, "1.30", file.KubeVersion.Text)
	addon := file.Addons[1]
	at := func(line int) source.Position { return source.Position{File: "dir/f", Line: line} }
	assert.Equal(t, &Addon{
		Position: at(8), Name: "second", Namespace: "shared", Needs: []Word{{at(10), "first"}}, Timeout: Timeout{at(11), 90 * time.Second},
		Pre: []Word{{at(12), "dir/a.yaml"}, {at(12), "/b"}},
		Chart: &Chart{
			Path: Word{at(13), "chart"}, Release: "second", Values: map[string]any{"replicas": int64(2)},
			ValuesFiles: []Word{{at(13), "dir/v.yaml"}}, Timeout: Timeout{at(13), time.Minute}, SkipCRDs: true,
		},
		Probes: []Word{{at(15), "dir/p.yaml"}}, NotNeeded: []Word{{at(16), "Secret/later"}}, ForceConflicts: true,
		Ready: []*Condition{{
			Position: at(18), APIVersion: "v1", Kind: "Pod", Name: "p", Type: "Ready", Status: "false", JSONPath: "{.status.phase}", Value: "Running",
		}},
	}, addon)
}

var mistakes = map[string]string{
	"":                               "dir/f: the file is empty",
	"- name: a":                      "dir/f:1: expected the key addons",
	"addons: []\n---\naddons: []":    "dir/f:3: a second document",
	"addons:\n- name: a\n  neds: b":  `dir/f:3: unknown key "neds" in an add-on: did you mean "needs"?`,
	"addons:\n- name: a\n  name: b":  `dir/f:3: not valid YAML or JSON: mapping key "name" already defined`,
	"addons:\n- namespace: a":        "dir/f:2: an add-on has no name",
	"addons: [a]":                    "expected an add-on here",
	"addons: [{name: A_}]":           "is not a valid name",
	"timeout: -1":                    "is no timeout",
	"timeout: 1e99":                  "is no timeout",
	"addons: &a [*a]":                "contains itself",
	"addons: [{name: a, chart: {}}]": "a chart has no path",

	"addons: [{name: a, chart: 'oci://example.org/c'}]":                "nothing is fetched",
	"addons: [{name: a, notNeeded: b}]":                                "such as ConfigMap/settings",
	"addons: [{name: a, ready: {kind: Pod, name: p, value: 1}}]":       "has no jsonPath",
	"addons: [{name: a, ready: {kind: Pod, name: p, jsonPath: 'a['}}]": "is no JSONPath",
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range mistakes {
		_, err := parseText(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestLimits(t *testing.T) {
	_, err := parseText("addons:\n" + strings.Repeat("- name: a\n", MaxAddons+1))
	assert.ErrorContains(t, err, "more than 1000 add-ons")

	bomb := "a: &a [x, x]\n"
	for name := 'b'; name <= 'z'; name++ {
		bomb += string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 9) + "]\n"
	}
	_, err = parseText(bomb)
	assert.ErrorContains(t, err, "excessive aliasing")
}

func FuzzAFileIsCompleteOrRefusedByName(f *testing.F) {
	f.Add(everyKey)
	for text := range mistakes {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseText(text)
		if err != nil {
			require.True(t, strings.HasPrefix(err.Error(), "dir/f:"), err)
			return
		}
		for _, addon := range file.Addons {
			require.NotEmpty(t, addon.Name)
			require.NotEmpty(t, addon.Namespace)
			require.Positive(t, addon.Line)
			require.True(t, addon.Chart == nil || addon.Chart.Path.Text != "")
		}
	})
}
