package apply

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/ready"
	"slipway/internal/addons/release"
	"slipway/internal/addons/webhook"
)

// installer takes one add-on through its steps.
type installer struct {
	client      *cluster.Client
	plan        *plan.Plan
	addon       *plan.Addon
	prober      *webhook.Prober
	controllers *ready.Controllers
	inventory   *inventory.Inventory

	changed   atomic.Bool
	applied   []*unstructured.Unstructured // Manifests that have not been awaited yet.
	unapplied []string                     // The steps that have not begun.
	lingering []inventory.Dropped          // Workloads that stay while the add-on is awaited.
	putOff    bool                         // Some pruning was held back.
}

func newInstaller(client *cluster.Client, p *plan.Plan, addon *plan.Addon) *installer {
	samples := manifest.Contents(slices.Concat(addon.Samples, addon.Steps[plan.Post]))
	hasController := func(resource schema.GroupResource) bool { return p.HasController(addon, resource) }
	return &installer{client: client, plan: p, addon: addon, controllers: ready.NewControllers(client, addon.Name, hasController),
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
	if err := in.begin(ctx); err != nil {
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

func (in *installer) begin(ctx context.Context) (err error) {
	if in.inventory, err = inventory.Read(ctx, in.client, in.plan, in.addon); err != nil {
		return err
	}
	if err := in.record(ctx); err != nil {
		return err
	}
	if err := in.pruneBlockers(ctx); err != nil {
		return err
	}
	return in.namespaces(ctx)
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
		Writer: in.writer(plan.Templates), Chart: in.addon.Release, Applied: in.released, Awaits: in.needs,
	}).Converge(ctx)
	in.note(outcome.Changed)
	if err != nil {
		return err
	}
	// Webhooks are probed only now, since a post-install hook may be what gives them their certificate.
	in.applied = append(in.applied, slices.DeleteFunc(slices.Clone(outcome.Objects), func(object *unstructured.Unstructured) bool { return !isCalled(object) })...)
	if err := in.await(ctx, in.findHookedWebhooks()); err != nil {
		return err
	}
	if err := in.awaitCalled(ctx); err != nil {
		return err
	}
	return in.awaitControllers(ctx, outcome.Objects)
}

// findHookedWebhooks returns the tasks that count as applied the webhooks that hooks have left in the cluster.
func (in *installer) findHookedWebhooks() (tasks []cluster.Task) {
	var mutex sync.Mutex
	for _, hook := range in.addon.HookedWebhooks() {
		tasks = append(tasks, cluster.Task{Object: hook.Key(), Goal: "to be read", Try: func(ctx context.Context) error {
			live, err := in.client.Get(ctx, hook.GroupVersionKind(), "", hook.GetName())
			if apierrors.IsNotFound(err) {
				return nil
			} else if err == nil {
				mutex.Lock()
				defer mutex.Unlock()
				in.applied = append(in.applied, live)
			}
			return err
		}})
	}
	return tasks
}

// released follows the writes of the chart's templates.
func (in *installer) released(ctx context.Context, outcome release.Outcome) error {
	in.note(outcome.Changed)
	in.inventory.Add(plan.Templates, slices.Concat(outcome.Objects, outcome.Found))
	if outcome.Changed || in.inventory.IsNew() {
		in.inventory.AddHistory(outcome.History)
	}
	if err := in.record(ctx); err != nil {
		return err
	}
	return in.pruneRivals(ctx, plan.Templates, outcome.Objects)
}

// needs is false for a custom resource that notNeeded lists.
func (in *installer) needs(object *unstructured.Unstructured) bool {
	return !manifest.IsCustom(object) || !in.addon.DoesNotNeed(object.GetKind(), object.GetName())
}

func (in *installer) awaitControllers(ctx context.Context, objects []*unstructured.Unstructured) error {
	needed := slices.DeleteFunc(slices.Clone(objects), func(object *unstructured.Unstructured) bool { return !in.needs(object) })
	return in.await(ctx, in.controllers.Tasks(ctx, needed))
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
	if err := in.await(ctx, tasks); err != nil {
		return err
	}
	in.lingering = nil
	if err := in.settleDropped(ctx); err != nil {
		return err
	}
	return in.checkDroppedCallers(ctx)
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
	if err := in.await(ctx, ready.Status(in.client, slices.DeleteFunc(slices.Clone(now), manifest.IsCustom))); err != nil {
		return err
	}
	if err := in.await(ctx, append(in.prober.Tasks(now), inventory.RecordJobs(in.client, now)...)); err != nil {
		return err
	}
	return in.awaitControllers(ctx, now)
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
	cluster.Logf(slog.LevelInfo, in.addon.Name, format, args...)
}
