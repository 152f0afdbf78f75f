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

// makesSecret is true of a custom resource with which a Secret would go. A Certificate leaves its Secret behind.
func (d Dropped) makesSecret() bool {
	return d.GetKind() != "Certificate" && len((&manifest.Object{Unstructured: d.Unstructured}).Produces()) > 0
}

// toBeFinalized returns the custom resources with finalizers that are being pruned or are still to be, by the add-on
// or by one that needs it.
func (in *Inventory) toBeFinalized(ctx context.Context) (pending []Dropped, err error) {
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
				pending = append(pending, object)
			}
		}
	}
	return pending, nil
}

// HoldForFinalizers keeps what a finalizer may need: the dropped workloads, whatever built-in objects they may use,
// and the custom resources that make Secrets. Those last do not wait for each other.
func (in *Inventory) HoldForFinalizers(ctx context.Context, dropped []Dropped) error {
	hasWorkload := slices.ContainsFunc(dropped, Dropped.isPrunableWorkload)
	if !hasWorkload && !slices.ContainsFunc(dropped, Dropped.makesSecret) {
		return nil
	}
	pending, err := in.toBeFinalized(ctx)
	if len(pending) == 0 {
		return err
	}
	user := slices.IndexFunc(pending, func(object Dropped) bool { return !object.makesSecret() })
	for i, object := range dropped {
		switch {
		case object.Kept != "":
		case object.makesSecret() && user >= 0:
			dropped[i].Kept, dropped[i].Held = fmt.Sprintf("the deletion of %s may need a Secret", pending[user].Key()), true
		case hasWorkload && !manifest.IsCustom(object.Unstructured) && !slices.Contains(callerKinds, object.Key().GroupKind):
			dropped[i].Kept, dropped[i].Held = fmt.Sprintf("the deletion of %s may need its controller", pending[0].Key()), true
		}
	}
	return nil
}
