package write

import (
	"context"
	"encoding/json"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway/internal/addons/cluster"
)

// notContent are the keys that a manifest may repeat although it only adds to an object.
var notContent = []string{"apiVersion", "kind", "metadata", "status", "type", "immutable"}

// contentOf returns the paths of the values below a path. A list is one value.
func contentOf(value any, path fieldpath.Path) (paths []fieldpath.Path) {
	children, isMap := value.(map[string]any)
	if !isMap {
		return []fieldpath.Path{path}
	}
	for name, child := range children {
		if len(path) > 0 || !slices.Contains(notContent, name) {
			paths = append(paths, contentOf(child, slices.Concat(path, fieldpath.MakePathOrDie(name)))...)
		}
	}
	return paths
}

// restates reports whether a manifest, at its first write, sets at least half of what the file of 'kubectl apply' did.
// kubectl's managed fields would not do for that file, since they have the server's defaults too.
func (w *Writer) restates(t *trial) bool {
	var file map[string]any
	if slices.ContainsFunc(t.live.GetManagedFields(), w.isOwn) ||
		json.Unmarshal([]byte(t.live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &file) != nil {
		return false
	}
	content, restated := contentOf(file, nil), 0
	for _, path := range content {
		if states(t.object, path) {
			restated++
		}
	}
	return restated > 0 && 2*restated >= len(content)
}

// states reports whether a manifest has a value at a path. A Secret's data and stringData are one.
func states(object *unstructured.Unstructured, path fieldpath.Path) bool {
	if isSecret(object) && *path[0].FieldName == "stringData" {
		path = slices.Concat(fieldpath.MakePathOrDie("data"), path[1:])
	}
	_, found := valueAt(object.Object, path)
	return found || isWrittenAsString(object, path)
}

// replaces reports whether a manifest is the successor of the file that 'kubectl apply' made an object from.
// It is not if it only adds to the object, or if it could not stand alone.
func (w *Writer) replaces(ctx context.Context, t *trial) (bool, error) {
	if !w.restates(t) {
		return false, nil
	}
	whole := *t
	whole.replaces = true
	_, err := w.previewTakeOver(ctx, &whole)
	if apierrors.IsInvalid(err) || cluster.IsDenied(err) {
		return false, nil
	}
	return err == nil, err
}

// tryInPlace is for a manifest that is invalid beside its predecessor's fields, as a port of the same name and
// another number is. It makes the dry run without those, which the take-over lets the apply remove.
func (w *Writer) tryInPlace(ctx context.Context, t *trial, invalid error) error {
	t.replaces = w.restates(t)
	entries, err := w.succeeded(t)
	if err != nil {
		return err
	}
	ours := fieldsOf(entries, w.isOwn)
	if ours.Equals(fieldsOf(t.live.GetManagedFields(), w.isOwn)) {
		return invalid
	}
	others := fieldsOf(entries, func(entry metav1.ManagedFieldsEntry) bool { return !w.isOwn(entry) })
	bare, _ := withoutFields(t.live, ours, others, t.object).MarshalJSON() // Both came from JSON.
	stated, _ := t.object.MarshalJSON()
	merged, err := jsonpatch.MergePatch(bare, stated)
	if err != nil {
		return err
	}
	wanted := &unstructured.Unstructured{}
	if err := wanted.UnmarshalJSON(merged); err != nil {
		return err
	}
	t.wanted, err = t.resource.Update(ctx, wanted, metav1.UpdateOptions{DryRun: dryRun, FieldManager: w.Manager})
	t.changes, t.inPlace = true, true
	return err
}

// withoutFields returns a copy of an object without some fields, but for those that are kept or that a manifest has as text.
func withoutFields(object *unstructured.Unstructured, fields, kept *fieldpath.Set, stated *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	fields.Difference(kept).Iterate(func(path fieldpath.Path) {
		if !hasBelow(kept, path) && !isWrittenAsString(stated, path) {
			without(object.Object, path)
		}
	})
	return object
}
