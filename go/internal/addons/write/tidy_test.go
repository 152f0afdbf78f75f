package write

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func parsed(t *testing.T, text string) (content map[string]any) {
	t.Helper()
	require.NoError(t, yaml.Unmarshal([]byte(text), &content))
	return content
}

func TestOnlyTheNullsThatASchemaForbidsAreDropped(t *testing.T) {
	schema := parsed(t, `{properties: {
		limits: {type: object},
		cleared: {nullable: true},
		free: {x-kubernetes-preserve-unknown-fields: true},
		zones: {additionalProperties: {type: string}},
		pools: {items: {properties: {size: {type: integer}}}}}}`)
	object := parsed(t, "{limits: null, cleared: null, free: {a: null}, zones: {a: null, b: c}, pools: [{size: null}, {size: 1}]}")
	dropNulls(object, schema)
	assert.Equal(t, parsed(t, "{cleared: null, free: {a: null}, zones: {b: c}, pools: [{}, {size: 1}]}"), object)
}

func TestAVariableIsDroppedOnlyIfNothingCanSeeIt(t *testing.T) {
	for given, want := range map[string]string{
		"{name: A, value: a}, {name: B}, {name: A, value: b}":              "{name: B}, {name: A, value: b}",
		"{name: A, value: a}, {name: A, value: $(A)b}":                     "{name: A, value: a}, {name: A, value: $(A)b}",
		"{name: A, value: a}, {name: B, value: $(A)}, {name: A, value: b}": "{name: A, value: a}, {name: B, value: $(A)}, {name: A, value: b}",
		"{name: A, value: a}, {name: A, value: b}, {name: B, value: $(A)}": "{name: A, value: b}, {name: B, value: $(A)}",
	} {
		spec := parsed(t, "{containers: [{env: ["+given+"]}]}")
		tidyLists(spec)
		assert.Equal(t, parsed(t, "{containers: [{env: ["+want+"]}]}"), spec)
	}
}

func TestListsLoseOnlyTheirBlankAndRepeatedKeys(t *testing.T) {
	for given, want := range map[string]string{
		"ports: [{port: 1, protocol: null}, {port: 2, protocol: ''}, {port: 3, protocol: UDP}]":    "ports: [{port: 1}, {port: 2}, {port: 3, protocol: UDP}]",
		"imagePullSecrets: [{name: a}, {name: null}, {}, {name: ''}, {name: b}, {name: a}]":        "imagePullSecrets: [{name: a}, {name: b}]",
		"imagePullSecrets: [bare, {nme: a}, {name: 1}]":                                            "imagePullSecrets: [bare, {nme: a}, {name: 1}]",
		"hostAliases: [{ip: a, hostnames: [p]}, {ip: b, hostnames: [q]}, {ip: a, hostnames: [r]}]": "hostAliases: [{ip: a, hostnames: [p, r]}, {ip: b, hostnames: [q]}]",
	} {
		spec := parsed(t, "{template: {"+given+"}}")
		tidyLists(spec)
		assert.Equal(t, parsed(t, "{template: {"+want+"}}"), spec)
	}
}
