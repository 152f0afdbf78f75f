package write

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway/internal/addons/manifest"
)

// unrolledStrategy names the field in which a workload asks for Recreate or OnDelete, if it does.
func unrolledStrategy(object *unstructured.Unstructured) string {
	for _, field := range []string{"strategy", "updateStrategy"} {
		stated := manifest.Text(object.Object, "spec", field, "type")
		if manifest.KeyOf(object).Group == "apps" && stated != "" && stated != "RollingUpdate" {
			return field
		}
	}
	return ""
}

// claimRollingUpdate records as our update the rollingUpdate that the server gave a workload, if the manifest
// has another strategy. The server forbids it beside that one, and an apply removes only what has been ours.
func (w *Writer) claimRollingUpdate(live, stated *unstructured.Unstructured) error {
	field := unrolledStrategy(stated)
	path := fieldpath.MakePathOrDie("spec", field, "rollingUpdate")
	defaults, isSet := manifest.Field(live.Object, "spec", field, "rollingUpdate").(map[string]any)
	owned := fieldsOf(live.GetManagedFields(), func(metav1.ManagedFieldsEntry) bool { return true })
	if !isSet || hasBelow(owned, path) {
		return nil
	}
	claimed := fieldpath.NewSet(path)
	for name := range defaults {
		claimed.Insert(fieldpath.MakePathOrDie("spec", field, "rollingUpdate", name))
	}
	encoded, err := claimed.ToJSON()
	if err != nil {
		return err
	}
	entry := metav1.ManagedFieldsEntry{
		Manager:    w.Manager,
		Operation:  metav1.ManagedFieldsOperationUpdate,
		APIVersion: live.GetAPIVersion(),
		FieldsType: "FieldsV1",
		FieldsV1:   &metav1.FieldsV1{},
	}
	entry.FieldsV1.SetRawBytes(encoded)
	live.SetManagedFields(append(live.GetManagedFields(), entry))
	return nil
}
