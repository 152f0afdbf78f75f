package webhook

import (
	"context"
	_ "embed"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"slipway/internal/addons/manifest"
)

const probeName = "slipway-probe"

//go:embed samples.yaml
var samplesFile []byte

var builtInSamples = sync.OnceValue(func() (samples []*unstructured.Unstructured) {
	utilruntime.Must(yaml.Unmarshal(samplesFile, &samples))
	return samples
})

// madeUp returns an object of a kind that has a fair chance of being valid.
func (p *Prober) madeUp(ctx context.Context, mapping *meta.RESTMapping) *unstructured.Unstructured {
	kind := mapping.GroupVersionKind
	object := &unstructured.Unstructured{}
	for _, sample := range builtInSamples() {
		if sample.GroupVersionKind() == kind {
			object = sample.DeepCopy()
		}
	}
	if !manifest.IsBuiltIn(kind.Group) {
		version, _ := p.Client.Definition(ctx, mapping)
		object.Object, _ = least(manifest.Field(version, "schema", "openAPIV3Schema")).(map[string]any)
	}
	delete(object.Object, "metadata")
	object.SetGroupVersionKind(kind)
	object.SetName(probeName)
	return object
}

// least returns a value with just the fields that an OpenAPI schema requires.
func least(schema any) any {
	if value := manifest.Field(schema, "default"); value != nil {
		return value
	}
	if allowed := manifest.List(schema, "enum"); len(allowed) > 0 {
		return allowed[0]
	}
	switch manifest.Text(schema, "type") {
	case "object":
		fields := map[string]any{}
		for _, required := range manifest.List(schema, "required") {
			name := fmt.Sprint(required)
			fields[name] = least(manifest.Field(schema, "properties", name))
		}
		return fields
	case "array":
		if manifest.Field(schema, "minItems") == nil {
			return []any{}
		}
		return []any{least(manifest.Field(schema, "items"))}
	case "string":
		return "probe"
	case "boolean":
		return false
	}
	if minimum := manifest.Field(schema, "minimum"); minimum != nil {
		return minimum
	}
	return int64(1)
}
