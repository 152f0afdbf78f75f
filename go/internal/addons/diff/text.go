package diff

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"slipway/internal/addons/manifest"
	"slipway/internal/addons/write"
)

const contextLines = 3

// unified returns the hunks between two states of an object, either of which may be nil.
func unified(before, after *unstructured.Unstructured) string {
	from, to := shown(before), shown(after)
	if object := cmp.Or(before, after); manifest.KeyOf(object).GroupKind == manifest.Secret {
		hideValues(from, to)
	}
	text, _ := difflib.GetUnifiedDiffString(difflib.UnifiedDiff{A: lines(from), B: lines(to), Context: contextLines}) // It writes to memory.
	return text
}

// shown leaves out the annotations that repeat the object, or sum it up: a Secret's have its values.
func shown(object *unstructured.Unstructured) map[string]any {
	if object == nil {
		return nil
	}
	content := manifest.Portable(object).Object
	annotations, _ := manifest.Field(content, "metadata", "annotations").(map[string]any)
	for _, name := range []string{corev1.LastAppliedConfigAnnotation, write.DigestAnnotation, "kapp.k14s.io/original", "objectset.rio.cattle.io/applied"} {
		delete(annotations, name)
	}
	if len(annotations) == 0 {
		unstructured.RemoveNestedField(content, "metadata", "annotations")
	}
	return content
}

// hideValues leaves of a Secret's values only whether each changes.
func hideValues(before, after map[string]any) {
	old, next := secretValues(before), secretValues(after)
	for key, value := range next {
		was, existed := old[key]
		if next[key] = "(hidden)"; existed && !reflect.DeepEqual(was, value) {
			next[key] = "(hidden, changed)"
		}
	}
	for key := range old {
		old[key] = "(hidden)"
	}
}

// secretValues moves stringData into data as the server would, and returns that.
func secretValues(secret map[string]any) map[string]any {
	values, _ := secret["data"].(map[string]any)
	written, _ := secret["stringData"].(map[string]any)
	delete(secret, "data")
	delete(secret, "stringData")
	if values == nil {
		values = map[string]any{}
	}
	for key, value := range written {
		values[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
	}
	if len(values) > 0 {
		secret["data"] = values
	}
	return values
}

// overlay guesses the result of an apply that the server could not try.
func overlay(live, object *unstructured.Unstructured) *unstructured.Unstructured {
	if live == nil {
		return object
	}
	return &unstructured.Unstructured{Object: loader.MergeMaps(live.Object, object.Object)}
}

func lines(content map[string]any) []string {
	if content == nil {
		return nil
	}
	text, _ := yaml.Marshal(content) // It was decoded from JSON.
	return slices.Collect(strings.Lines(string(text)))
}
