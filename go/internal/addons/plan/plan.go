// Package plan puts add-ons in order, and refuses an order that cannot work. It needs no cluster,
// and renders the charts against one if it is given one.
package plan

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/spec"
)

// Step is a part of an add-on. The steps are applied in this order.
type Step int

// The steps of an add-on.
const (
	Pre Step = iota
	CRDs
	PreHooks
	Templates
	PostHooks
	Post
	stepCount
)

func (s Step) String() string {
	return [...]string{
		"pre-manifests", "chart's crds folder", "chart's pre-install hooks", "chart", "chart's post-install hooks", "post-manifests",
	}[s]
}

// InChart reports whether the step is a part of the chart.
func (s Step) InChart() bool { return s != Pre && s != Post }

// Plan is a checked set of add-ons.
type Plan struct {
	Addons  []*Addon // Each comes after all that it needs.
	Timeout time.Duration

	everything  []*Addon // With those that Only has taken out.
	objects     map[manifest.Key]*Placed
	definitions map[schema.GroupKind]definition
}

// Addon is an add-on with everything read.
type Addon struct {
	*spec.Addon
	Release *chart.Chart
	Steps   [stepCount][]*manifest.Object
	Samples []*manifest.Object // From probes.
	After   []*Addon           // What it needs directly.
	Wave    int                // 1 if it needs nothing, else one more than the last that it needs.
	// Unrendered is set for a chart that renders only with what it looks up. Its steps have only its CRDs.
	Unrendered bool
	RunsHooks  bool

	ancestors map[*Addon]bool
	values    map[string]any
	apis      []string
	lookups   []manifest.Key
	releases  []string
}

// Placed is an object with the step that brings it.
type Placed struct {
	*manifest.Object
	Addon *Addon
	Step  Step

	copies []*Placed // The same object, in add-ons that do not wait for this one.
}

type definition struct {
	manifest.Definition
	*Placed
}

// Options override the file.
type Options struct {
	Timeout     time.Duration
	KubeVersion string
	APIVersions []string
}

// Draft is an add-on file that has been read and put in order, without what it names.
type Draft struct {
	Timeout time.Duration

	file     *spec.File
	offline  chart.Target
	timeouts error
}

// Open reads an add-on file.
func Open(path string, options Options) (*Draft, error) {
	file, err := spec.Load(path)
	if err != nil {
		return nil, err
	}
	p := &Plan{}
	if p.Addons, err = order(file.Addons); err != nil {
		return nil, err
	}
	d := &Draft{file: file, timeouts: p.setTimeout(file.Timeout.Duration, options.Timeout)}
	d.Timeout = p.Timeout
	d.offline, err = offlineTarget(file, options)
	return d, err
}

// IsEmpty reports whether the file has no add-ons.
func (d *Draft) IsEmpty() bool { return len(d.file.Addons) == 0 }

// Offline checks the draft as it renders for an empty cluster.
func (d *Draft) Offline(ctx context.Context) (*Plan, error) { return d.check(ctx, d.offline, false) }

// Against checks the draft as it renders for a cluster.
func (d *Draft) Against(ctx context.Context, cluster chart.Target) (*Plan, error) {
	return d.check(ctx, cluster, false)
}

// Precheck finds the mistakes that no cluster could mend, while none answers.
func (d *Draft) Precheck(ctx context.Context) (*Plan, error) { return d.check(ctx, d.offline, true) }

// check reads all that the file names, and checks the order. Its error joins every mistake of the first
// stage that found any.
func (d *Draft) check(ctx context.Context, target chart.Target, mayNotRender bool) (*Plan, error) {
	addons, err := order(d.file.Addons)
	if err != nil {
		return nil, err
	}
	p := &Plan{Addons: addons, everything: addons, Timeout: d.Timeout, objects: map[manifest.Key]*Placed{}, definitions: map[schema.GroupKind]definition{}}
	if err := p.read(ctx, target, mayNotRender); err != nil {
		return nil, errors.Join(d.timeouts, err)
	}
	if err := errors.Join(d.timeouts, p.index(ctx, target), p.checkDefinitions(target.APIs), p.checkReferences(), p.checkConditions()); err != nil {
		return nil, err
	}
	p.shareReleases()
	p.warnOfWebhooks()
	return p, nil
}

// ReleaseID returns the add-on's release as namespace/name, or the one that it would have by default.
func (a *Addon) ReleaseID() string {
	if a.Chart == nil {
		return a.Namespace + "/" + a.Name
	}
	return a.Namespace + "/" + a.Chart.Release
}

// HookedWebhooks returns the webhook configurations among the hooks of the add-on's chart.
func (a *Addon) HookedWebhooks() []*manifest.Object {
	return slices.DeleteFunc(slices.Concat(a.Steps[PreHooks], a.Steps[PostHooks]), func(hook *manifest.Object) bool {
		return !manifest.IsWebhook(hook.Key().GroupKind)
	})
}

// UnrenderedBeside returns some other add-on whose chart's objects are not known, or nil.
func (p *Plan) UnrenderedBeside(addon *Addon) *Addon {
	for _, other := range p.everything {
		if other != addon && other.Unrendered {
			return other
		}
	}
	return nil
}

// Has reports whether some add-on brings an object. Without its CRD, the plan cannot know that a kind has
// no namespace, so a key without one matches any.
func (p *Plan) Has(key manifest.Key) bool {
	if p.objects[key] != nil || key.Namespace != "" || manifest.IsBuiltIn(key.Group) {
		return p.objects[key] != nil
	}
	for known := range p.objects {
		if known.GroupKind == key.GroupKind && known.Name == key.Name {
			return true
		}
	}
	return false
}

// Owner returns the step that brings an object, or nil if no add-on does.
func (p *Plan) Owner(key manifest.Key) *Placed { return p.objects[key] }

// Declares reports whether a namespace is that of an add-on, or is brought by one.
func (p *Plan) Declares(namespace string) bool {
	for _, addon := range p.everything {
		if addon.Namespace == namespace {
			return true
		}
	}
	return p.Owner(manifest.Key{GroupKind: manifest.Namespace, Name: namespace}) != nil
}

// all yields every object, in the order of the plan.
func (p *Plan) all(yield func(*Placed) bool) {
	for _, addon := range p.everything {
		for step, objects := range addon.Steps {
			for _, object := range objects {
				if !yield(&Placed{Object: object, Addon: addon, Step: Step(step)}) {
					return
				}
			}
		}
	}
}

// By reports whether the object is sure to have been applied by the end of a step of an add-on.
func (o *Placed) By(addon *Addon, step Step) bool {
	return addon.ancestors[o.Addon] || o.Addon == addon && o.Step <= step ||
		slices.ContainsFunc(o.copies, func(other *Placed) bool { return other.By(addon, step) })
}
