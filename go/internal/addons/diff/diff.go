// Package diff shows what applying a plan would change, by dry runs on the server.
package diff

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/release"
	"slipway/internal/addons/write"
)

const atOnce = 16

// Run compares a plan with the cluster. It writes nothing, and takes no Lease.
func Run(ctx context.Context, client *cluster.Client, p *plan.Plan) Report {
	d := &differ{
		client:    client,
		plan:      p,
		changed:   map[manifest.Key]bool{},
		written:   map[manifest.Key]*unstructured.Unstructured{},
		redefined: map[schema.GroupKind]bool{},
	}
	report := Report{Addons: []Addon{}}
	for _, addon := range p.Addons {
		d.addon, d.result = addon, &Addon{Name: addon.Name, Changes: []Change{}}
		if err := d.compareAddon(ctx); err != nil {
			d.result.Error = err.Error()
		}
		report.Addons = append(report.Addons, *d.result)
	}
	return report
}

// differ goes through the add-ons in order, since an earlier change can be why a dry run fails.
type differ struct {
	client    *cluster.Client
	plan      *plan.Plan
	changed   map[manifest.Key]bool
	written   map[manifest.Key]*unstructured.Unstructured // Those of the changed that the server has tried.
	redefined map[schema.GroupKind]bool

	addon  *plan.Addon
	result *Addon
}

func (d *differ) compareAddon(ctx context.Context) error {
	had, err := inventory.Read(ctx, d.client, d.plan, d.addon)
	if err != nil {
		return err
	}
	if err := d.compareNamespace(ctx); err != nil {
		return err
	}
	if err := d.compareManifests(ctx, plan.Pre); err != nil {
		return err
	}
	if d.addon.Chart != nil {
		if err := d.compareChart(ctx, had); err != nil || d.result.Unchecked != "" {
			return errors.Join(err, d.compareManifests(ctx, plan.Post))
		}
	}
	if err := d.compareManifests(ctx, plan.Post); err != nil {
		return err
	}
	dropped, err := had.Dropped(ctx, func(manifest.Key, inventory.Source) bool { return true })
	for _, object := range dropped {
		if d.addon.Prune && object.Kept == "" {
			d.result.Changes = append(d.result.Changes, Change{Object: object.Key().String(), Action: Delete, Diff: unified(object.Unstructured, nil)})
		} else {
			d.result.Left = append(d.result.Left, object.Key().String())
		}
	}
	return err
}

// compareNamespace is for the add-on's own, where no step brings it.
func (d *differ) compareNamespace(ctx context.Context) error {
	key := manifest.Key{GroupKind: manifest.Namespace, Name: d.addon.Namespace}
	if d.plan.Owner(key) != nil || d.changed[key] {
		return nil
	}
	_, err := d.client.Get(ctx, key.WithVersion("v1"), "", key.Name)
	if !apierrors.IsNotFound(err) {
		return err
	}
	namespace := &unstructured.Unstructured{}
	namespace.SetGroupVersionKind(key.WithVersion("v1"))
	namespace.SetName(key.Name)
	d.compare(ctx, d.addon.Writer(d.client, plan.Pre), []*manifest.Object{{Unstructured: namespace}})
	return nil
}

func (d *differ) compareManifests(ctx context.Context, step plan.Step) error {
	objects, err := inventory.WithoutExpiredJobs(ctx, d.client, d.addon.Name, d.addon.Steps[step])
	if err == nil {
		d.compare(ctx, d.addon.Writer(d.client, step), objects)
	}
	return err
}

func (d *differ) compareChart(ctx context.Context, had *inventory.Inventory) error {
	writer := d.addon.Writer(d.client, plan.Templates)
	d.compare(ctx, writer, d.addon.Steps[plan.CRDs])
	coming := &release.Release{Writer: writer, Chart: d.addon.Release}
	next, history, err := coming.Next(ctx, d.addon.EarlierAPIs(), d.written)
	had.Add(plan.Templates, coming.Found())
	had.AddHistory(history)
	if err != nil && d.addon.Unrendered && len(d.changed) > 0 {
		d.result.Unchecked = fmt.Sprintf("%v; it may look up what an earlier step would bring", err)
		return nil
	} else if err != nil {
		return err
	}
	var templates []*manifest.Object
	if next != nil {
		templates = next.Templates
	} else if templates, err = d.addon.Release.Objects("", history[len(history)-1].Manifest); err != nil {
		return err
	}
	for _, object := range templates {
		object.SetNamespace(d.plan.Place(object.Key(), d.addon).Namespace)
		object.Unstructured = release.Adoptable(object.Unstructured, d.addon.Release)
	}
	if had.Add(plan.Templates, manifest.Contents(templates)); next == nil {
		return nil
	}
	d.result.Release = "install"
	if release.IsUpgrade(history) {
		d.result.Release = "upgrade"
	}
	d.compare(ctx, writer, templates)
	for _, hook := range slices.Concat(next.PreHooks, next.PostHooks) {
		hook.SetNamespace(d.plan.Place(hook.Key(), d.addon).Namespace)
		d.result.Hooks = append(d.result.Hooks, hook.Key().String())
		// One that exists is deleted before it runs, which no dry run can show.
		if change := d.compareObject(ctx, writer, hook, nil); change != nil && change.Action == Create && change.Error != "" {
			d.result.Changes = append(d.result.Changes, *change)
		}
	}
	return nil
}

func (d *differ) compare(ctx context.Context, writer *write.Writer, objects []*manifest.Object) {
	for _, batch := range cluster.Batches(write.Sorted(objects), (*manifest.Object).GetKind) {
		changes := make([]*Change, len(batch))
		var group errgroup.Group
		group.SetLimit(atOnce)
		for i, object := range batch {
			group.Go(func() error {
				changes[i] = d.compareObject(ctx, writer, object, objects)
				return nil
			})
		}
		_ = group.Wait()
		for i, change := range changes {
			if change == nil {
				continue
			}
			d.result.Changes, d.changed[batch[i].Key()] = append(d.result.Changes, *change), true
			d.written[batch[i].Key()] = change.result
			if batch[i].Key().GroupKind == manifest.CRD {
				d.redefined[manifest.Define(batch[i].Object).GroupKind] = true
			}
		}
	}
}

// compareObject returns nil if the object would not be written.
func (d *differ) compareObject(ctx context.Context, writer *write.Writer, object *manifest.Object, step []*manifest.Object) *Change {
	live, wanted, err := writer.Preview(ctx, object.Unstructured)
	if object.GetName() == "" {
		live, wanted, err = nil, object.Unstructured, nil
	}
	if err == nil && live == wanted {
		return nil
	}
	change := &Change{Object: object.Key().String(), Action: Update}
	if live == nil {
		change.Action = Create
	}
	switch {
	case live != nil && d.isForeign(object, live):
		change.Error = "it exists, and is not the release's: set chart.takeOwnership to make it so"
	case err == nil:
		change.Diff, change.result = unified(live, wanted), wanted
	default:
		if change.Unchecked = d.excuse(object, step, err); change.Unchecked == "" {
			change.Error = cluster.WithRemedy(err).Error()
		} else {
			change.Diff = unified(live, overlay(live, object.Unstructured))
		}
	}
	return change
}

// isForeign reports whether Helm would refuse one of its objects.
func (d *differ) isForeign(object *manifest.Object, live *unstructured.Unstructured) bool {
	chart := d.addon.Release
	return chart != nil && !chart.TakeOwnership && release.Owns(chart.Namespace, chart.Release, object.Unstructured) &&
		!release.Owns(chart.Namespace, chart.Release, live)
}

// excuse says why a dry run that has failed does not show that the apply would, or returns "".
func (d *differ) excuse(object *manifest.Object, step []*manifest.Object, err error) string {
	kind := object.Key().GroupKind
	switch {
	case cluster.IsMissingNamespace(err) && d.plan.Declares(object.GetNamespace()):
		return "its namespace does not exist yet"
	case d.redefined[kind] && !apierrors.IsConflict(err):
		return "its CRD is applied first"
	case write.PolicyBehind(err, step) != nil:
		return "a policy that is applied with it denies it now"
	case len(d.changed) > 0 && mayBeMended(err):
		return fmt.Sprintf("an earlier change may mend this: %v", err)
	}
	return ""
}

// mayBeMended is true of an unknown custom kind, a webhook that does not answer, and a pod whose
// ServiceAccount or class is missing.
func mayBeMended(err error) bool {
	outlook := cluster.Classify(err)
	return outlook == cluster.Passing && !errors.As(err, new(net.Error)) || outlook == cluster.Doubtful && apierrors.IsForbidden(err)
}
