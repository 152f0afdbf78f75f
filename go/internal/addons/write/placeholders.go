package write

import (
	"bytes"
	"encoding/base64"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// leaveFilledPlaceholders removes from an object the empty fields that another manager has filled in.
func (w *Writer) leaveFilledPlaceholders(object, live *unstructured.Unstructured) {
	for _, entry := range live.GetManagedFields() {
		if w.isOwn(entry) || entry.Subresource == "status" {
			continue
		}
		mayEmpty := w.Force || w.isInstaller(entry)
		theirs := fieldsOf([]metav1.ManagedFieldsEntry{entry}, func(metav1.ManagedFieldsEntry) bool { return true })
		theirs.Leaves().Iterate(func(path fieldpath.Path) {
			filled, _ := valueAt(live.Object, path)
			if isWrittenAsString(object, path) {
				path = inStringData(path)
			}
			stated, found := valueAt(object.Object, path)
			if !found || isEmpty(filled) || reflect.DeepEqual(stated, filled) {
				return
			}
			if isMeantToBeFilled(object, path, stated) || isEmpty(stated) && !mayEmpty {
				without(object.Object, path)
			}
		})
	}
}

// isMeantToBeFilled knows the placeholders that no one would want back, even with forceConflicts.
func isMeantToBeFilled(object *unstructured.Unstructured, path fieldpath.Path, stated any) bool {
	switch name := path[len(path)-1].FieldName; {
	case name == nil:
		return false
	case *name == "caBundle":
		encoded, _ := stated.(string)
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		return !bytes.Contains(decoded, []byte("-----BEGIN "))
	default:
		return *name == "rules" && object.Object["aggregationRule"] != nil
	}
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// inStringData turns a path in a Secret's data into the same one in its stringData.
func inStringData(path fieldpath.Path) fieldpath.Path {
	if name := path[0].FieldName; name == nil || *name != "data" {
		return fieldpath.MakePathOrDie("")
	}
	return slices.Concat(fieldpath.MakePathOrDie("stringData"), path[1:])
}
