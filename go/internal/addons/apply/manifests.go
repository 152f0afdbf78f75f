package apply

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/ready"
	"slipway/internal/addons/write"
)

func (in *installer) writer(step plan.Step) *write.Writer {
	writer := in.addon.Writer(in.client, step)
	writer.Written = func(before, after *unstructured.Unstructured) {
		in.note(true)
		in.controllers.Written(before, after)
	}
	return writer
}

// manifests applies the objects of a step, and waits until its CRDs are established.
func (in *installer) manifests(ctx context.Context, step plan.Step) error {
	objects, err := inventory.WithoutExpiredJobs(ctx, in.client, in.addon.Name, in.addon.Steps[step])
	if err != nil {
		return err
	}
	written, err := in.writer(step).ApplyAll(ctx, objects, func(batch []*manifest.Object) error {
		applied := manifest.Contents(batch)
		in.applied = append(in.applied, applied...)
		if batch[0].Key().GroupKind != manifest.CRD {
			return nil
		}
		return in.await(ctx, ready.Status(in.client, applied))
	})
	if err != nil {
		return err
	}
	if written > 0 {
		in.logf("applied the %s, %d of %d changed", step, written, len(objects))
	}
	if step == plan.CRDs {
		return nil
	}
	if err := in.record(ctx); err != nil {
		return err
	}
	return in.pruneRivals(ctx, step, manifest.Contents(objects))
}
