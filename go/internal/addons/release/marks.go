package release

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/manifest"
)

const managedByLabel = "app.kubernetes.io/managed-by"

// Adoptable returns a copy of a chart's object with Helm's marks.
func Adoptable(object *unstructured.Unstructured, c *chart.Chart) *unstructured.Unstructured {
	object = object.DeepCopy()
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{managedByLabel: "Helm"}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{manifest.ReleaseName: c.Release, manifest.ReleaseNamespace: c.Namespace}))
	return object
}

// Owns reports whether an object has the marks of a release.
func Owns(namespace, name string, live *unstructured.Unstructured) bool {
	return live.GetLabels()[managedByLabel] == "Helm" && manifest.ReleaseOf(live) == namespace+"/"+name
}
