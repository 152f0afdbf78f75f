package apply

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/ready"
)

// rank orders kinds as Helm does, so that a file need not. Webhooks come after the built-in kinds,
// which they could keep their own server from getting, and before the custom ones.
func rank(object *manifest.Object) int {
	kind, known := object.Key().GroupKind, len(releaseutil.InstallOrder)
	switch index := slices.Index(releaseutil.InstallOrder, kind.Kind); {
	case !manifest.IsBuiltIn(kind.Group):
		return known + 1
	case manifest.IsWebhook(kind):
		return known
	default:
		return index // Helm does not list some, such as RuntimeClass, and they need nothing before them.
	}
}

// manifests applies the objects of a step, a kind at a time, and waits until its CRDs are established.
func (in *installer) manifests(ctx context.Context, step plan.Step) error {
	options := metav1.ApplyOptions{FieldManager: cluster.Manager, Force: in.addon.ForceConflicts}
	if step.InChart() {
		options.FieldManager = cluster.HelmManager
	}
	objects, err := in.withoutExpiredJobs(ctx, in.addon.Steps[step])
	if err != nil {
		return err
	}
	slices.SortStableFunc(objects, func(a, b *manifest.Object) int { return rank(a) - rank(b) })
	var written atomic.Int64
	for _, batch := range cluster.Batches(objects, func(o *manifest.Object) string { return o.GetKind() }) {
		tasks := make([]cluster.Task, len(batch))
		for i, object := range batch {
			tasks[i] = cluster.Task{Object: object.Key(), Goal: fmt.Sprintf("to be applied from %s", object.At), Try: func(ctx context.Context) error {
				changed, err := in.client.Apply(ctx, object.Unstructured, options)
				if in.note(changed); changed {
					written.Add(1)
				}
				return err
			}}
		}
		if err := in.await(ctx, tasks); err != nil {
			return err
		}
		applied := contents(batch)
		if batch[0].Key().GroupKind == manifest.CRD {
			if err := in.await(ctx, ready.Status(in.client, applied)); err != nil {
				return err
			}
		}
		in.applied = append(in.applied, applied...)
	}
	if written.Load() > 0 {
		in.logf("applied the %s, %d of %d changed", step, written.Load(), len(objects))
	}
	return nil
}
