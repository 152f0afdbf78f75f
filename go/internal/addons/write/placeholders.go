package write

import (
	"bytes"
	"encoding/base64"
	"log/slog"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// leaveFilledPlaceholders removes from an object the empty fields that another manager has filled in.
func (w *Writer) leaveFilledPlaceholders(object, live *unstructured.Unstructured) {
	for _, entry := range live.GetManagedFields() {
		if w.isOwn(entry) || entry.Subresource == "status" {
			continue
		}
		mayEmpty := w.Force || w.installerOf(live)(entry)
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
				withoutPlaceholder(object, path)
				if isPerson(entry) && !isMeantToBeFilled(object, path, stated) {
					cluster.Logf(slog.LevelWarn, w.Addon, "%s of %s stays as %s filled it: set forceConflicts to empty it", path, manifest.KeyOf(live), entry.Manager)
				}
			}
		})
	}
}

// withoutPlaceholder also removes the maps that held nothing else, or we would come to own those.
func withoutPlaceholder(object *unstructured.Unstructured, path fieldpath.Path) {
	without(object.Object, path)
	if holder, _ := valueAt(object.Object, path[:len(path)-1]); reflect.DeepEqual(holder, map[string]any{}) {
		withoutPlaceholder(object, path[:len(path)-1])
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

var lastApplied = fieldpath.MakePathOrDie("metadata", "annotations", corev1.LastAppliedConfigAnnotation)

// Coauthor names a program that has written a part of an object that its manifest did not have, if any.
// A controller's labels, a status, a scale, a person's edit and a filled placeholder do not count.
func Coauthor(live *unstructured.Unstructured) (manager string) {
	w := &Writer{Manager: Manager}
	ours := fieldsOf(live.GetManagedFields(), w.isOwn)
	for _, entry := range live.GetManagedFields() {
		if entry.Subresource != "" || isPerson(entry) {
			continue
		}
		theirs := fieldsOf([]metav1.ManagedFieldsEntry{entry}, func(metav1.ManagedFieldsEntry) bool { return true })
		theirs.Leaves().Difference(ours).Iterate(func(path fieldpath.Path) {
			switch path[:1].String() {
			case ".status":
			case ".metadata":
				isMark := path.Equals(lastApplied) || entry.Manager == HelmManager
				if len(path) > 2 && !isMark && slices.Contains(installers, entry.Manager) {
					manager = entry.Manager
				}
			default:
				if !isMeantToBeFilled(live, path, nil) {
					manager = entry.Manager
				}
			}
		})
	}
	return manager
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
