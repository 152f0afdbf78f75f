package write

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/manifest"
)

// tidy removes what the API server lets pass from 'kubectl apply' and Helm 3, and refuses in a
// server-side apply.
func (w *Writer) tidy(ctx context.Context, mapping *meta.RESTMapping, object *unstructured.Unstructured) error {
	if !manifest.IsCustom(object) {
		tidyLists(object.Object["spec"])
		if field := unrolledStrategy(object); field != "" && manifest.Field(object.Object, "spec", field, "rollingUpdate") == nil {
			unstructured.RemoveNestedField(object.Object, "spec", field, "rollingUpdate")
		}
		return nil
	}
	if !hasNull(object.Object) {
		return nil
	}
	version, err := w.Client.Definition(ctx, mapping)
	dropNulls(object.Object, manifest.Field(version, "schema", "openAPIV3Schema"))
	return err
}

func hasNull(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasNull)
	case []any:
		return slices.ContainsFunc(value, hasNull)
	}
	return value == nil
}

// dropNulls removes the keys without a value that a schema does not allow, as a key whose children are
// all commented out. Where a schema allows null or says nothing, it has a meaning, and stays.
func dropNulls(value, schema any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			inner, known := manifest.Field(schema, "properties", name).(map[string]any)
			if !known {
				inner, known = manifest.Field(schema, "additionalProperties").(map[string]any)
			}
			if child == nil && known && inner["nullable"] != true {
				delete(value, name)
			} else if known {
				dropNulls(child, inner)
			}
		}
	case []any:
		for _, item := range value {
			dropNulls(item, manifest.Field(schema, "items"))
		}
	}
}
