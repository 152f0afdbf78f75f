package apply

import (
	"context"
	"slices"
	"time"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
)

// prunePatience is how long a run waits for the finalizers of what it prunes, or for a rollout beside a dropped workload.
const prunePatience = time.Minute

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
	return true, in.awaitPatiently(ctx, tasks)
}

// awaitPatiently takes at most half of the time left. It is no error if that is not enough.
func (in *installer) awaitPatiently(ctx context.Context, tasks []cluster.Task) error {
	patience := prunePatience
	if deadline, bounded := ctx.Deadline(); bounded {
		patience = min(patience, time.Until(deadline)/2)
	}
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := in.await(waiting, tasks)
	if waiting.Err() != nil && ctx.Err() == nil {
		return nil
	}
	return err
}
