package write

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway/internal/addons/manifest"
)

func isSecret(object *unstructured.Unstructured) bool {
	return manifest.KeyOf(object).GroupKind == manifest.Secret
}

// checkSecret finds the mistakes for which the API server would quote a Secret's value.
func checkSecret(secret *unstructured.Unstructured) error {
	if !isSecret(secret) {
		return nil
	}
	for _, field := range []string{"data", "stringData"} {
		values, isMap := secret.Object[field].(map[string]any)
		if !isMap && secret.Object[field] != nil {
			return fmt.Errorf("its %s is no map: write a key and a value on each line", field)
		}
		for _, key := range slices.Sorted(maps.Keys(values)) {
			text, isText := values[key].(string)
			if !isText && values[key] != nil {
				return fmt.Errorf("the value of %s.%s is not text: put it in quotes", field, key)
			}
			if _, err := base64.StdEncoding.DecodeString(text); err != nil && field == "data" {
				return fmt.Errorf("the value of data.%s is not base64: encode it, or move it to stringData", key)
			}
		}
	}
	return nil
}

// encodeOwnedKeys moves to a Secret's data the keys of its stringData that have an owner there. The server
// sees no conflict between the two, and would overwrite a password that someone has changed.
func encodeOwnedKeys(secret, live *unstructured.Unstructured) {
	if !isSecret(secret) {
		return
	}
	owned := fieldsOf(live.GetManagedFields(), func(metav1.ManagedFieldsEntry) bool { return true })
	written, _ := secret.Object["stringData"].(map[string]any)
	for key, value := range written {
		if !owned.Has(fieldpath.MakePathOrDie("data", key)) {
			continue
		}
		if secret.Object["data"] == nil {
			secret.Object["data"] = map[string]any{}
		}
		secret.Object["data"].(map[string]any)[key] = base64.StdEncoding.EncodeToString([]byte(manifest.Text(value)))
		withoutPlaceholder(secret, fieldpath.MakePathOrDie("stringData", key))
	}
}

// abandonedKeys returns the keys that have left a Secret's stringData, and are no one else's. The server
// has moved them into data, where they have no owner, so an apply would leave them.
func (w *Writer) abandonedKeys(t *trial) (keys []string) {
	if !isSecret(t.object) {
		return nil
	}
	ours := fieldsOf(t.live.GetManagedFields(), w.isOwn)
	theirs := fieldsOf(t.live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return !w.isOwn(entry) })
	data, _ := t.live.Object["data"].(map[string]any)
	for key := range data {
		written, stored := fieldpath.MakePathOrDie("stringData", key), fieldpath.MakePathOrDie("data", key)
		_, isWritten := valueAt(t.object.Object, written)
		_, isStored := valueAt(t.object.Object, stored)
		if ours.Has(written) && !isWritten && !isStored && !theirs.Has(written) && !theirs.Has(stored) {
			keys = append(keys, key)
		}
	}
	return keys
}

// removeAbandonedKeys comes before the apply, which forgets that they were ours.
func (w *Writer) removeAbandonedKeys(ctx context.Context, t *trial) error {
	if len(t.abandoned) == 0 {
		return nil
	}
	nulls := map[string]any{}
	for _, key := range t.abandoned {
		nulls[key] = nil
	}
	patch, err := json.Marshal(map[string]any{"data": nulls})
	if err == nil {
		_, err = t.resource.Patch(ctx, t.live.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: w.Manager})
	}
	return err
}
