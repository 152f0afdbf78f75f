package plan

import (
	"cmp"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/manifest"
)

// index gives each object its namespace, and finds the objects and releases that have two owners.
func (p *Plan) index() error {
	for object := range p.all {
		if object.Key().GroupKind == manifest.CRD {
			defined := manifest.Define(object.Object.Object)
			if _, known := p.definitions[defined.GroupKind]; !known {
				p.definitions[defined.GroupKind] = definition{defined, object}
			}
		}
	}
	var problems []error
	for object := range p.all {
		object.SetNamespace(p.namespaceOf(object.Key().GroupKind, cmp.Or(object.GetNamespace(), object.Addon.Namespace)))
		switch first := p.objects[object.Key()]; {
		case object.GetName() == "":
		case first == nil:
			p.objects[object.Key()] = object
		case first.Addon != object.Addon || !first.Step.InChart() || !object.Step.InChart():
			problems = append(problems, ownedTwice(first, object))
		}
	}
	releases := map[[2]string]*Addon{}
	for _, addon := range p.Addons {
		if addon.Chart == nil {
			continue
		}
		key := [2]string{addon.Namespace, addon.Chart.Release}
		if first := releases[key]; first != nil {
			problems = append(problems, addon.Errorf("the release %s/%s is owned by both %s and %s: give one another chart.release",
				key[0], key[1], first.Name, addon.Name))
		}
		releases[key] = addon
	}
	return errors.Join(problems...)
}

// namespaceOf drops the namespace for a kind that is known to have none.
func (p *Plan) namespaceOf(kind schema.GroupKind, namespace string) string {
	if manifest.IsClusterScoped(kind) || p.definitions[kind].ClusterScoped {
		return ""
	}
	return namespace
}

func ownedTwice(first, second *Placed) error {
	remedy := "keep it in one"
	if first.Step == CRDs || second.Step == CRDs {
		remedy += ", for instance with chart.skipCRDs"
	}
	if first.Addon != second.Addon {
		remedy += ", and let the other add-on need that one"
	}
	return second.At.Errorf("%s is owned twice, by %s and by %s (%s): %s", second.Key(), second.step(), first.step(), first.At, remedy)
}

func (o *Placed) step() string { return fmt.Sprintf("the %s of %s", o.Step, o.Addon.Name) }
