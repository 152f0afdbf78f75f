package apply

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/ready"
)

// pruneRivals deletes what a step has dropped that could keep its successor from starting: a pod holds
// ports and volumes, and a webhook may have lost its server. The rest is kept until the add-on is usable.
func (in *installer) pruneRivals(ctx context.Context, step plan.Step, applied []*unstructured.Unstructured) error {
	// What an unrendered chart has taken from pre is not known yet.
	if !in.addon.Prune || step == plan.Pre && in.addon.Unrendered {
		return nil
	}
	dropped, err := in.inventory.Dropped(ctx, func(key manifest.Key, source inventory.Source) bool {
		return source.Step == inventory.SourceOf(in.addon, step).Step && (manifest.IsWorkload(key.GroupKind) || manifest.IsWebhook(key.GroupKind))
	})
	if err != nil {
		return err
	}
	if err := in.inventory.HoldForFinalizers(ctx, dropped); err != nil {
		return err
	}
	if err := in.pruneUnkept(ctx, dropped); err != nil {
		return err
	}
	return in.pruneContenders(ctx, applied)
}

// pruneContenders deletes the dropped workloads, of any step, that have what an applied one waits for. No finalizer
// holds those, since its custom resource goes only once the add-on is usable. It remembers the others.
func (in *installer) pruneContenders(ctx context.Context, applied []*unstructured.Unstructured) error {
	dropped, err := in.inventory.Dropped(ctx, func(key manifest.Key, _ inventory.Source) bool { return manifest.IsWorkload(key.GroupKind) })
	if err != nil {
		return err
	}
	in.lingering = nil
	for _, object := range dropped {
		if object.Kept != "" || !in.holdsUp(ctx, object, applied) {
			in.lingering = append(in.lingering, object)
		} else if err := in.prune(ctx, object); err != nil {
			return err
		}
	}
	return in.inventory.HoldForFinalizers(ctx, in.lingering)
}

// holdsUp is false beside a workload that has rolled out, as one on other nodes or with a shared volume may have.
func (in *installer) holdsUp(ctx context.Context, object inventory.Dropped, applied []*unstructured.Unstructured) bool {
	contenders := slices.DeleteFunc(slices.Clone(applied), func(other *unstructured.Unstructured) bool {
		return !manifest.Contend(object.Unstructured, other)
	})
	return slices.ContainsFunc(ready.Status(in.client, contenders), func(task cluster.Task) bool { return task.Try(ctx) != nil })
}

// warnOfLingering names the dropped workloads that may be why the add-on has failed.
func (in *installer) warnOfLingering() {
	for _, object := range in.lingering {
		why := cmp.Or(object.Kept, "the add-on is not usable")
		cluster.Logf(slog.LevelWarn, in.addon.Name, "the dropped %s stays, since %s: delete it if it is in the way", object.Key(), why)
	}
}
