package inventory

import (
	"context"
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/release"
	"slipway/internal/addons/write"
)

// Dropped is an object that the add-on had, that no add-on has now, and that still exists.
type Dropped struct {
	*unstructured.Unstructured
	Source
	// Kept is why it must never be deleted for the user, if so. It completes "it stays, since".
	Kept string
	// Held says that it is kept only while a caller or a finalizer needs it.
	Held bool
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
		} else if one.GetDeletionTimestamp() == nil || one.IsFinalizing() {
			dropped = append(dropped, one)
		}
	}
	if err := in.markKept(ctx, dropped); err != nil {
		return nil, err
	}
	return dropped, in.markServers(ctx, dropped)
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
	// An object that has moved from a chart to the add-on's manifests keeps Helm's marks.
	marks := manifest.ReleaseOf(live)
	return isManagedBy(live, write.Manager) && (marks == "" || in.addon.Succeeds(marks))
}

func isManagedBy(live *unstructured.Unstructured, manager string) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
}

// Delete deletes an object, unless it has been made anew. It does not wait for finalizers, and
// remembers a custom resource that has some.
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
	if err == nil && !object.HasFinalizers() {
		delete(in.entries, object.Key())
		delete(in.entries, in.plan.Place(object.Key(), in.addon))
	}
	return err
}
