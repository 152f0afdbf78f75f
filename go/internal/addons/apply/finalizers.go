package apply

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
)

// finalizerPatience is how long a run waits for the finalizers of what it prunes, or for their sake.
const finalizerPatience = time.Minute

// sparesControllers reports whether a step's dropped workloads should stay for a finalizer. They do unless
// the step's own do not roll out beside them.
func (in *installer) sparesControllers(ctx context.Context, applied []*unstructured.Unstructured) (bool, error) {
	key, err := in.inventory.ToBeFinalized(ctx)
	if key == nil {
		return false, err
	}
	successors := slices.DeleteFunc(slices.Clone(applied), func(object *unstructured.Unstructured) bool { return manifest.KeyOf(object).Group != "apps" })
	rolledOut, err := in.awaitPatiently(ctx, ready.Status(in.client, successors))
	if !rolledOut && err == nil {
		cluster.Logf(slog.LevelWarn, in.addon.Name, "the dropped workloads may be in the others' way, so they go now, although the deletion of %s may need them", key)
	}
	return rolledOut, err
}

// finalize prunes the custom resources if any has finalizers, while all that their controllers need is
// still there. The others go too, since a finalizer may wait for them. It reports whether it pruned any.
func (in *installer) finalize(ctx context.Context, dropped []inventory.Dropped) (bool, error) {
	due := slices.DeleteFunc(slices.Clone(dropped), func(object inventory.Dropped) bool {
		return object.Kept != "" || !manifest.IsCustom(object.Unstructured)
	})
	if !slices.ContainsFunc(due, inventory.Dropped.HasFinalizers) {
		return false, nil
	}
	var tasks []cluster.Task
	for _, object := range due {
		if err := in.prune(ctx, object); err != nil {
			return false, err
		}
		tasks = append(tasks, in.inventory.Gone(object))
	}
	_, err := in.awaitPatiently(ctx, tasks)
	return true, err
}

// awaitPatiently takes at most half of the time left, and reports whether that was enough.
func (in *installer) awaitPatiently(ctx context.Context, tasks []cluster.Task) (bool, error) {
	patience := finalizerPatience
	if deadline, bounded := ctx.Deadline(); bounded {
		patience = min(patience, time.Until(deadline)/2)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := in.await(waiting, tasks)
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return false, nil
	}
	return err == nil, err
}
