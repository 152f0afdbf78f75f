package inventory

import (
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/release"
	"slipway/internal/addons/write"
)

// Dropped is an object that the add-on had, that no add-on has now, and that still exists.
type Dropped struct {
	*unstructured.Unstructured
	Source
	// Kept is why it must never be deleted for the user, if so. It completes "it stays, since".
	Kept string
}

// Key returns the object's identity.
func (d Dropped) Key() manifest.Key { return manifest.KeyOf(d.Unstructured) }

// Dropped looks up those of the dropped objects that are chosen. It forgets any that is gone, or has
// become someone else's.
func (in *Inventory) Dropped(ctx context.Context, chosen func(manifest.Key, Source) bool) ([]Dropped, error) {
	keys := slices.DeleteFunc(in.sortedKeys(), func(key manifest.Key) bool { return in.has[key] || !chosen(key, in.entries[key]) })
	found := make([]Dropped, len(keys))
	tasks := make([]cluster.Task, len(keys))
	for i, key := range keys {
		tasks[i] = cluster.Task{Object: key, Goal: "to be read", Try: func(ctx context.Context) error {
			live, err := in.get(ctx, key)
			if live != nil && !in.isWanted(live) && in.isOurs(live, in.entries[key]) {
				found[i] = Dropped{Unstructured: live, Source: in.entries[key]}
			}
			return err
		}}
	}
	if err := cluster.Await(ctx, in.addon.Name, tasks...); err != nil {
		return nil, err
	}
	var dropped []Dropped
	for i, one := range found {
		if one.Unstructured == nil {
			delete(in.entries, keys[i])
		} else if one.GetDeletionTimestamp() == nil {
			dropped = append(dropped, one)
		}
	}
	return dropped, in.markKept(ctx, dropped)
}

// get returns nil for an object that is gone, alone or with its kind.
func (in *Inventory) get(ctx context.Context, key manifest.Key) (live *unstructured.Unstructured, err error) {
	mapping, err := cluster.Rediscovering(in.client, func(mapper meta.RESTMapper) (*meta.RESTMapping, error) { return mapper.RESTMapping(key.GroupKind) })
	if err == nil {
		live, err = in.client.Resource(mapping, key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil, nil
	}
	return live, err
}

func (in *Inventory) isWanted(live *unstructured.Unstructured) bool {
	key := manifest.KeyOf(live)
	return in.has[key] || in.has[in.plan.Place(key, in.addon)] || in.plan.Has(key)
}

// isOurs is false for an object that another has since taken over, or made anew under the same name.
func (in *Inventory) isOurs(live *unstructured.Unstructured, source Source) bool {
	if source.Release != "" {
		isHook := live.GetAnnotations()[releasev1.HookAnnotation] != "" && isManagedBy(live, write.HelmManager)
		_, recorded := in.entries[manifest.KeyOf(live)]
		return isHook && recorded || release.Owns(in.addon.Namespace, source.Release, live)
	}
	// One with nothing but a name, as a ServiceAccount may be, has no manager at all.
	if len(live.GetManagedFields()) == 0 {
		return source.Step != ""
	}
	// An object that has moved from the add-on's chart to its manifests keeps Helm's marks.
	return isManagedBy(live, write.Manager) && slices.Contains([]string{"", in.addon.ReleaseID()}, manifest.ReleaseOf(live))
}

func isManagedBy(live *unstructured.Unstructured, manager string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
}

// Delete deletes an object, unless it has been made anew. It does not wait for finalizers.
func (in *Inventory) Delete(ctx context.Context, object Dropped) error {
	options := metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(object.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	err := cluster.Await(ctx, in.addon.Name, cluster.Task{Object: object.Key(), Goal: "to be pruned", Try: func(ctx context.Context) error {
		mapping, err := in.client.Mapping(object.GroupVersionKind())
		if err == nil {
			err = in.client.Resource(mapping, object.GetNamespace()).Delete(ctx, object.GetName(), options)
		}
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			return nil
		}
		return err
	}})
	if err == nil {
		delete(in.entries, object.Key())
		delete(in.entries, in.plan.Place(object.Key(), in.addon))
	}
	return err
}

// DroppedCallers returns the dropped webhook configurations and APIServices. They are found in the
// cluster, so also if they were dropped before there was an inventory.
func (in *Inventory) DroppedCallers(ctx context.Context) (dropped []Dropped, err error) {
	for _, kind := range []schema.GroupKind{manifest.MutatingWebhook, manifest.ValidatingWebhook, manifest.APIService} {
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
			source, ours := in.sourceOfCaller(&live)
			if !ours || in.isWanted(&live) || live.GetDeletionTimestamp() != nil {
				continue
			}
			dropped = append(dropped, Dropped{Unstructured: &live, Source: source})
		}
	}
	return dropped, in.markKept(ctx, dropped)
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
