package write

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"slipway/internal/addons/manifest"
)

// fieldsOf returns the fields that some managers own between them.
func fieldsOf(entries []metav1.ManagedFieldsEntry, chosen func(metav1.ManagedFieldsEntry) bool) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, entry := range entries {
		owned := fieldpath.NewSet()
		if chosen(entry) && entry.FieldsV1 != nil && owned.FromJSON(entry.FieldsV1.GetRawReader()) == nil {
			all = all.Union(owned)
		}
	}
	return all
}

// valueAt returns the value at a path of managedFields.
func valueAt(in any, path fieldpath.Path) (any, bool) {
	for _, step := range path {
		found := false
		switch holder := in.(type) {
		case map[string]any:
			if step.FieldName != nil {
				in, found = holder[*step.FieldName]
			}
		case []any:
			if index := indexOf(holder, step); index >= 0 {
				in, found = holder[index], true
			}
		}
		if !found {
			return nil, false
		}
	}
	return in, true
}

// without removes what is at a path, in place where it can.
func without(in any, path fieldpath.Path) any {
	step, rest := path[0], path[1:]
	switch holder := in.(type) {
	case map[string]any:
		if inner, found := valueAt(holder, path[:1]); found && len(rest) > 0 {
			holder[*step.FieldName] = without(inner, rest)
		} else if found {
			delete(holder, *step.FieldName)
		}
	case []any:
		if index := indexOf(holder, step); index >= 0 && len(rest) > 0 {
			holder[index] = without(holder[index], rest)
		} else if index >= 0 {
			return slices.Delete(holder, index, index+1)
		}
	}
	return in
}

func indexOf(list []any, step fieldpath.PathElement) int {
	return slices.IndexFunc(list, func(item any) bool {
		if step.Value != nil {
			return value.Equals(*step.Value, value.NewValueInterface(item))
		}
		return step.Key != nil && !slices.ContainsFunc(*step.Key, func(key value.Field) bool {
			return !value.Equals(key.Value, value.NewValueInterface(manifest.Field(item, key.Name)))
		})
	})
}
