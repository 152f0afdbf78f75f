package cluster

import (
	"context"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/manifest"
)

// The field managers. A chart's objects are helm's, or a later 'helm upgrade' would conflict with us.
const (
	Manager     = "slipway-addons"
	HelmManager = "helm"
)

// digestAnnotation marks a custom resource with the manifest that it was applied from.
const digestAnnotation = "slipway-addons/digest"

func isCustom(object *unstructured.Unstructured) bool {
	return !manifest.IsBuiltIn(object.GroupVersionKind().Group)
}

// Apply applies an object on the server, unless a dry run shows that nothing would change.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured, options metav1.ApplyOptions) (changed bool, err error) {
	mapping, err := c.Mapping(object.GroupVersionKind())
	if err != nil {
		return false, err
	}
	resource := c.Resource(mapping, object.GetNamespace())
	object = Portable(object)
	if isCustom(object) {
		if err := unstructured.SetNestedField(object.Object, manifest.Digest(object), "metadata", "annotations", digestAnnotation); err != nil {
			return false, err
		}
	}
	live, err := resource.Get(ctx, object.GetName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
	case err != nil:
		return false, err
	case live.GetDeletionTimestamp() != nil:
		return false, NotYetf("it is being deleted, and waits for the finalizers %v", live.GetFinalizers())
	default:
		trial := options
		trial.DryRun = []string{metav1.DryRunAll}
		wanted, err := resource.Apply(ctx, object.GetName(), object, trial)
		if err != nil || reflect.DeepEqual(essence(live, options.FieldManager), essence(wanted, options.FieldManager)) {
			return false, err
		}
	}
	_, err = resource.Apply(ctx, object.GetName(), object, options)
	return err == nil, err
}

// Portable returns a copy without what the server sets, which 'kubectl get -o yaml' leaves in a file.
func Portable(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if manifest.Field(object.Object, "metadata", "annotations") == nil {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations")
	}
	return object
}

// essence is what an apply can change: the content, and which fields the manager owns. A custom
// resource's content is known by its digest, since a webhook may respell it at creation only: Kueue's
// makes "8" of 8. Whoever else changes a field takes it from the manager, so that still shows.
func essence(object *unstructured.Unstructured, manager string) []any {
	parts := []any{Portable(object).Object}
	if isCustom(object) {
		parts = []any{object.GetAnnotations()[digestAnnotation]}
	}
	for _, entry := range object.GetManagedFields() {
		if entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply {
			parts = append(parts, entry.FieldsV1)
		}
	}
	return parts
}
