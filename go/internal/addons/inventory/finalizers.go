package inventory

import (
	"context"
	"fmt"
	"slices"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// HasFinalizers is true of a custom resource whose deletion needs its controller.
func (d Dropped) HasFinalizers() bool {
	return manifest.IsCustom(d.Unstructured) && len(d.GetFinalizers()) > 0
}

// IsFinalizing is true of one whose deletion has begun.
func (d Dropped) IsFinalizing() bool { return d.HasFinalizers() && d.GetDeletionTimestamp() != nil }

// Gone returns the task that waits for the end of an object's deletion.
func (in *Inventory) Gone(object Dropped) cluster.Task {
	return cluster.Task{Object: object.Key(), Goal: "to be deleted before its controller", Try: func(ctx context.Context) error {
		live, err := in.get(ctx, object.Key())
		if live != nil && live.GetUID() == object.GetUID() {
			return cluster.NotYetf("it has the finalizers %v", live.GetFinalizers())
		}
		return err
	}}
}

// ToBeFinalized returns a custom resource with finalizers that is being pruned or is still to be, by the add-on
// or by one that needs it. It returns nil if there is none.
func (in *Inventory) ToBeFinalized(ctx context.Context) (*manifest.Key, error) {
	inventories := []*Inventory{in}
	for _, addon := range in.plan.PruningDependants(in.addon) {
		later, err := Read(ctx, in.client, in.plan, addon)
		if err != nil {
			return nil, err
		}
		inventories = append(inventories, later)
	}
	for _, one := range inventories {
		dropped, err := one.Dropped(ctx, func(key manifest.Key, _ Source) bool { return !manifest.IsBuiltIn(key.Group) && !in.plan.Has(key) })
		if err != nil {
			return nil, err
		}
		for _, object := range dropped {
			if object.IsFinalizing() || object.HasFinalizers() && object.Kept == "" {
				return new(object.Key()), nil
			}
		}
	}
	return nil, nil
}

// HoldControllers keeps the dropped workloads, and whatever built-in objects they may use, while a finalizer may need them.
func (in *Inventory) HoldControllers(ctx context.Context, dropped []Dropped) error {
	if !slices.ContainsFunc(dropped, Dropped.IsPrunableWorkload) {
		return nil
	}
	key, err := in.ToBeFinalized(ctx)
	for i, object := range dropped {
		if key != nil && object.Kept == "" && !manifest.IsCustom(object.Unstructured) && !slices.Contains(callerKinds, object.Key().GroupKind) {
			dropped[i].Kept, dropped[i].Held = fmt.Sprintf("the deletion of %s may need its controller", key), true
		}
	}
	return err
}
