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
	return in.pruneContended(ctx, step, applied)
}

// pruneContended deletes the dropped workloads, of any step, that have what an applied one waits for. No finalizer
// holds those, since its custom resource goes only once the add-on is usable. It remembers the others.
func (in *installer) pruneContended(ctx context.Context, step plan.Step, applied []*unstructured.Unstructured) error {
	dropped, err := in.inventory.Dropped(ctx, func(key manifest.Key, source inventory.Source) bool {
		// What the chart has only in an upgrade, or looks up, is not known before its step.
		isKnown := step != plan.Pre || in.addon.Chart == nil || source.Release == ""
		return isKnown && manifest.IsWorkload(key.GroupKind)
	})
	if err != nil {
		return err
	}
	in.lingering = slices.Clone(dropped)
	if err := in.inventory.HoldForFinalizers(ctx, in.lingering); err != nil {
		return err
	}
	// One on other nodes, or with a volume that can be shared, rolls out all the same.
	if err := in.awaitPatiently(ctx, in.contenders(applied, dropped...)); err != nil {
		return err
	}
	for _, object := range dropped {
		for _, contender := range in.contenders(applied, object) {
			if contender.Try(ctx) == nil {
				continue
			}
			if err := in.giveUp(ctx, object, contender.Object); err != nil {
				return err
			}
			break
		}
	}
	return nil
}

// contenders returns the tasks that wait for those applied workloads that ask for what a prunable one has.
func (in *installer) contenders(applied []*unstructured.Unstructured, dropped ...inventory.Dropped) []cluster.Task {
	return ready.Status(in.client, slices.DeleteFunc(slices.Clone(applied), func(other *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(dropped, func(object inventory.Dropped) bool {
			return object.Kept == "" && manifest.Contend(object.Unstructured, other)
		})
	}))
}

// giveUp prunes a workload before its time, and first its step's dropped webhooks, which it may serve.
func (in *installer) giveUp(ctx context.Context, object inventory.Dropped, contender manifest.Key) error {
	cluster.Logf(slog.LevelWarn, in.addon.Name, "the dropped %s goes now, since %s may be waiting for its host port or volume", object.Key(), contender)
	webhooks, err := in.inventory.Dropped(ctx, func(key manifest.Key, source inventory.Source) bool {
		return source.Step == object.Step && manifest.IsWebhook(key.GroupKind)
	})
	if err != nil {
		return err
	}
	in.lingering = slices.DeleteFunc(in.lingering, func(other inventory.Dropped) bool { return other.Key() == object.Key() })
	return in.pruneUnkept(ctx, append(webhooks, object))
}

// warnOfLingering names the dropped workloads that may be why the add-on has failed.
func (in *installer) warnOfLingering() {
	for _, object := range in.lingering {
		why := cmp.Or(object.Kept, "the add-on is not usable")
		cluster.Logf(slog.LevelWarn, in.addon.Name, "the dropped %s stays, since %s: delete it if it is in the way", object.Key(), why)
	}
}
