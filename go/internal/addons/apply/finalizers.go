package apply

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
)

// finalizerPatience is how long a run waits for the finalizers of the custom resources that it prunes.
const finalizerPatience = time.Minute

// finalize prunes the custom resources with finalizers, while all that their controllers need is still there.
// It follows a step, and reports whether they are gone.
func (in *installer) finalize(ctx context.Context, step plan.Step) (bool, error) {
	isCustom := func(key manifest.Key, _ inventory.Source) bool {
		return !manifest.IsBuiltIn(key.Group) && !in.plan.Has(key)
	}
	dropped, err := in.inventory.Dropped(ctx, isCustom)
	if err != nil {
		return false, err
	}
	due := slices.DeleteFunc(slices.Clone(dropped), func(object inventory.Dropped) bool { return object.Kept != "" || !object.HasFinalizers() })
	// What the chart has is known only in its turn: an upgrade may render more than the plan did.
	if step == plan.Pre && in.addon.Chart != nil && slices.ContainsFunc(due, func(object inventory.Dropped) bool { return object.Release != "" }) {
		return false, nil
	}
	var tasks []cluster.Task
	for _, object := range due {
		if err := in.prune(ctx, object); err != nil {
			return false, err
		}
		tasks = append(tasks, in.inventory.Gone(object))
	}
	if len(tasks) > 0 {
		if err := in.awaitPatiently(ctx, tasks); err != nil {
			return false, err
		}
		dropped, err = in.inventory.Dropped(ctx, isCustom)
	}
	gone := err == nil
	for _, object := range dropped {
		if object.IsFinalizing() {
			cluster.Logf(slog.LevelWarn, in.addon.Name, "%s is still there, since %s", object.Key(), object.Kept)
			gone = false
		}
	}
	return gone, err
}

// awaitPatiently takes at most half of the time left, and does not fail for the lack of more.
func (in *installer) awaitPatiently(ctx context.Context, tasks []cluster.Task) error {
	patience := finalizerPatience
	if deadline, bounded := ctx.Deadline(); bounded {
		patience = min(patience, time.Until(deadline)/2)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := in.await(waiting, tasks); waiting.Err() == nil {
		return err
	}
	return nil
}
