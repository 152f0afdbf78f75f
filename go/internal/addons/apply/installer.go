package apply

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/ready"
	"slipway/internal/addons/release"
	"slipway/internal/addons/webhook"
)

// installer takes one add-on through its steps.
type installer struct {
	client *cluster.Client
	plan   *plan.Plan
	addon  *plan.Addon
	prober *webhook.Prober

	changed   atomic.Bool
	applied   []*unstructured.Unstructured // Manifests that have not been awaited yet.
	unapplied []string                     // The steps that have not begun.
}

func newInstaller(client *cluster.Client, p *plan.Plan, addon *plan.Addon) *installer {
	samples := contents(slices.Concat(addon.Samples, addon.Steps[plan.Post]))
	return &installer{client: client, plan: p, addon: addon,
		prober: &webhook.Prober{Client: client, Addon: addon.Name, Namespace: addon.Namespace, Samples: samples}}
}

func (in *installer) install(ctx context.Context) error {
	ctx, cancel := cluster.Within(ctx, in.addon.Timeout.Duration, "the add-on's timeout")
	defer cancel()
	type step struct {
		name string
		run  func(context.Context) error
	}
	var steps []step
	if len(in.addon.Pre) > 0 {
		steps = append(steps, step{"pre-manifests", in.pre})
	}
	if in.addon.Chart != nil {
		steps = append(steps, step{"chart", in.chart})
	}
	if len(in.addon.Post) > 0 {
		steps = append(steps, step{"post-manifests", in.post})
	}
	for _, step := range steps {
		in.unapplied = append(in.unapplied, step.name)
	}
	if err := in.namespaces(ctx); err != nil {
		return err
	}
	for _, step := range steps {
		in.unapplied = in.unapplied[1:]
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	return in.finish(ctx)
}

// pre waits only for what runs by itself. A custom resource or a webhook may need the chart's controller.
func (in *installer) pre(ctx context.Context) error {
	if err := in.manifests(ctx, plan.Pre); err != nil {
		return err
	}
	err := in.awaitApplied(ctx, func(object *unstructured.Unstructured) bool {
		return manifest.IsWorkload(manifest.KeyOf(object).GroupKind)
	})
	if err != nil || in.addon.Chart != nil {
		return err
	}
	return in.awaitCalled(ctx)
}

func (in *installer) chart(ctx context.Context) error {
	ctx, cancel := cluster.Within(ctx, in.addon.Chart.Timeout.Duration, "the chart's timeout")
	defer cancel()
	// Helm applies the crds folder only at the first installation, and gives it a timeout of its own.
	if err := in.manifests(ctx, plan.CRDs); err != nil {
		return err
	}
	outcome, err := (&release.Release{
		Client: in.client, Addon: in.addon.Name, Chart: in.addon.Release, ForceConflicts: in.addon.ForceConflicts,
	}).Converge(ctx)
	in.note(outcome.Changed)
	if err != nil {
		return err
	}
	// Webhooks are probed only now, since a post-install hook may be what gives them their certificate.
	in.applied = append(in.applied, slices.DeleteFunc(outcome.Objects, func(object *unstructured.Unstructured) bool { return !isCalled(object) })...)
	return in.awaitCalled(ctx)
}

// awaitCalled waits for the webhooks so far, unless their Service comes with the post-manifests. One
// whose failures are ignored would otherwise let those pass unseen.
func (in *installer) awaitCalled(ctx context.Context) error {
	return in.awaitApplied(ctx, func(object *unstructured.Unstructured) bool {
		return isCalled(object) && !slices.ContainsFunc(manifest.Backends(object), func(service manifest.Key) bool {
			owner := in.plan.Owner(service)
			return owner != nil && !owner.By(in.addon, plan.PostHooks)
		})
	})
}

func (in *installer) post(ctx context.Context) error { return in.manifests(ctx, plan.Post) }

func (in *installer) finish(ctx context.Context) error {
	if err := in.awaitApplied(ctx, func(*unstructured.Unstructured) bool { return true }); err != nil {
		return err
	}
	var tasks []cluster.Task
	for _, condition := range in.addon.Ready {
		tasks = append(tasks, ready.Stated(in.client, condition, in.addon.Namespace))
	}
	return in.await(ctx, tasks)
}

// isCalled reports whether an object may make the API server call a pod.
func isCalled(object *unstructured.Unstructured) bool {
	kind := manifest.KeyOf(object).GroupKind
	return manifest.IsWebhook(kind) || kind == manifest.APIService || kind == manifest.CRD
}

// awaitApplied waits until those of the applied objects that are due are usable.
func (in *installer) awaitApplied(ctx context.Context, due func(*unstructured.Unstructured) bool) error {
	var now []*unstructured.Unstructured
	in.applied = slices.DeleteFunc(in.applied, func(object *unstructured.Unstructured) bool {
		if !due(object) {
			return false
		}
		now = append(now, object)
		return true
	})
	// A workload that does not roll out says more than the webhook behind it, and costs less to ask.
	if err := in.await(ctx, ready.Status(in.client, now)); err != nil {
		return err
	}
	return in.await(ctx, append(in.prober.Tasks(now), in.recordJobs(now)...))
}

func (in *installer) await(ctx context.Context, tasks []cluster.Task) error {
	return cluster.Await(ctx, in.addon.Name, tasks...)
}

func (in *installer) note(changed bool) {
	if changed {
		in.changed.Store(true)
	}
}

func (in *installer) logf(format string, args ...any) {
	slog.Info(in.addon.Name+": "+fmt.Sprintf(format, args...), "addon", in.addon.Name)
}

func contents(objects []*manifest.Object) []*unstructured.Unstructured {
	list := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		list[i] = object.Unstructured
	}
	return list
}
