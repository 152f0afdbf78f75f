package release

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/addons/chart"
)

// The marks by which Helm knows an object for a release's.
const (
	managedByLabel      = "app.kubernetes.io/managed-by"
	nameAnnotation      = "meta.helm.sh/release-name"
	namespaceAnnotation = "meta.helm.sh/release-namespace"
)

// Adoptable returns a copy of a chart's object with Helm's marks.
func Adoptable(object *unstructured.Unstructured, c *chart.Chart) *unstructured.Unstructured {
	object = object.DeepCopy()
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{managedByLabel: "Helm"}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{nameAnnotation: c.Release, namespaceAnnotation: c.Namespace}))
	return object
}

// Owns reports whether an object has the marks of a release.
func Owns(namespace, name string, live *unstructured.Unstructured) bool {
	annotations := live.GetAnnotations()
	return live.GetLabels()[managedByLabel] == "Helm" && annotations[nameAnnotation] == name && annotations[namespaceAnnotation] == namespace
}

// IsReleased reports whether an object has become that of some release.
func IsReleased(live *unstructured.Unstructured) bool {
	return live.GetAnnotations()[nameAnnotation] != ""
}
