// Package plan puts add-ons in order, and refuses an order that cannot work. It needs no cluster.
package plan

import (
	"errors"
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

	ancestors map[*Addon]bool
	values    map[string]any
	apis      []string
}

// Placed is an object with the step that brings it.
type Placed struct {
	*manifest.Object
	Addon *Addon
	Step  Step
}

type definition struct {
	manifest.Definition
	*Placed
}

// Options override the file.
type Options struct {
	Timeout     time.Duration
	KubeVersion string
}

// Load reads an add-on file and all that it names, and checks the order. Its error joins every mistake
// of the first stage that found any.
func Load(path string, options Options) (*Plan, error) {
	file, err := spec.Load(path)
	if err != nil {
		return nil, err
	}
	p := &Plan{objects: map[manifest.Key]*Placed{}, definitions: map[schema.GroupKind]definition{}}
	if p.Addons, err = order(file.Addons); err != nil {
		return nil, err
	}
	timeouts := p.setTimeout(file.Timeout.Duration, options.Timeout)
	if err := p.read(file.KubeVersion, options.KubeVersion); err != nil {
		return nil, errors.Join(timeouts, err)
	}
	return p, errors.Join(timeouts, p.index(), p.checkDefinitions(), p.checkReferences(), p.checkConditions())
}

// Owner returns the step that brings an object, or nil if no add-on does.
func (p *Plan) Owner(key manifest.Key) *Placed { return p.objects[key] }

// Declares reports whether a namespace is that of an add-on, or is brought by one.
func (p *Plan) Declares(namespace string) bool {
	for _, addon := range p.Addons {
		if addon.Namespace == namespace {
			return true
		}
	}
	return p.Owner(manifest.Key{GroupKind: manifest.Namespace, Name: namespace}) != nil
}

// all yields every object, in the order of the plan.
func (p *Plan) all(yield func(*Placed) bool) {
	for _, addon := range p.Addons {
		for step, objects := range addon.Steps {
			for _, object := range objects {
				if !yield(&Placed{object, addon, Step(step)}) {
					return
				}
			}
		}
	}
}

// By reports whether the object is sure to have been applied by the end of a step of an add-on.
func (o *Placed) By(addon *Addon, step Step) bool {
	return addon.ancestors[o.Addon] || o.Addon == addon && o.Step <= step
}
