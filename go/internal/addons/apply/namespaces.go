package apply

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/release"
	"slipway/internal/addons/write"
)

// namespaces makes the add-on's namespace, and those of its objects that the plan declares, if they are absent.
func (in *installer) namespaces(ctx context.Context) error {
	names := map[string]bool{in.addon.Namespace: true}
	for _, object := range slices.Concat(in.addon.Steps[:]...) {
		names[object.GetNamespace()] = true
	}
	var tasks []cluster.Task
	for name := range names {
		if in.plan.Declares(name) {
			key := manifest.Key{GroupKind: manifest.Namespace, Name: name}
			tasks = append(tasks, cluster.Task{Object: key, Goal: "to be made", Try: func(ctx context.Context) error { return in.namespace(ctx, key) }})
		}
	}
	return in.await(ctx, tasks)
}

// namespace makes a Namespace as the step that brings it would, wherever in the plan that is. So it never
// exists without its labels, and that step finds it its own.
func (in *installer) namespace(ctx context.Context, key manifest.Key) error {
	live, err := in.client.CoreV1().Namespaces().Get(ctx, key.Name, metav1.GetOptions{})
	if err == nil && live.DeletionTimestamp != nil {
		return cluster.NotYet("it is being deleted")
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	object, manager := &unstructured.Unstructured{}, write.Manager
	switch owner := in.plan.Owner(key); {
	case owner == nil:
		object.SetGroupVersionKind(manifest.Namespace.WithVersion("v1"))
		object.SetName(key.Name)
	case owner.Step == plan.Templates:
		object, manager = release.Adoptable(owner.Unstructured, owner.Addon.Release), write.HelmManager
	case owner.Step.InChart():
		object, manager = owner.Unstructured, write.HelmManager
	default:
		object = owner.Unstructured
	}
	changed, err := (&write.Writer{Client: in.client, Addon: in.addon.Name, Manager: manager}).Apply(ctx, object)
	if in.note(changed); changed {
		in.logf("made %s", key)
	}
	return err
}
