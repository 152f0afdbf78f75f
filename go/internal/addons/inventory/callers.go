package inventory

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/write"
)

// callerKinds exist only to make the API server call a pod.
var callerKinds = []schema.GroupKind{manifest.MutatingWebhook, manifest.ValidatingWebhook, manifest.APIService}

// DroppedCallers returns the dropped webhook configurations and APIServices. They are found in the
// cluster, so also if they were dropped before there was an inventory.
func (in *Inventory) DroppedCallers(ctx context.Context) (dropped []Dropped, err error) {
	callers, err := in.list(ctx, callerKinds...)
	if err != nil {
		return nil, err
	}
	for _, live := range callers {
		if source, ours := in.sourceOfCaller(live); ours && !in.isWanted(live) {
			dropped = append(dropped, Dropped{Unstructured: live, Source: source})
		}
	}
	return dropped, in.markKept(ctx, dropped)
}

// list returns the objects of some kinds without a namespace, but for those that are being deleted.
func (in *Inventory) list(ctx context.Context, kinds ...schema.GroupKind) (objects []*unstructured.Unstructured, err error) {
	for _, kind := range kinds {
		var list *unstructured.UnstructuredList
		err := cluster.Await(ctx, in.addon.Name, cluster.Task{Object: manifest.Key{GroupKind: kind}, Goal: "to be listed", Try: func(ctx context.Context) error {
			mapping, err := in.client.Mapping(kind.WithVersion("v1"))
			if err == nil {
				list, err = in.client.Resource(mapping, "").List(ctx, metav1.ListOptions{})
			}
			return err
		}})
		if err != nil {
			return nil, err
		}
		for _, live := range list.Items {
			if live.GetDeletionTimestamp() == nil {
				objects = append(objects, &live)
			}
		}
	}
	return objects, nil
}

// sourceOfCaller gives no step to a manifest's object that is in no inventory, and calls one of the
// add-on's Services. That may be another file's, and is never pruned.
func (in *Inventory) sourceOfCaller(live *unstructured.Unstructured) (source Source, ours bool) {
	if source, recorded := in.entries[manifest.KeyOf(live)]; recorded {
		return source, in.isOurs(live, source)
	}
	if in.addon.Chart != nil && isManagedBy(live, write.HelmManager) {
		source = SourceOf(in.addon, plan.Templates)
		return source, in.isOurs(live, source)
	}
	return Source{}, in.isOurs(live, Source{}) && slices.ContainsFunc(manifest.Backends(live), func(service manifest.Key) bool {
		return service.Namespace == in.addon.Namespace || in.has[service]
	})
}
