package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/manifest"
)

// index gives each object its namespace, and finds the objects and releases that have two owners.
func (p *Plan) index(ctx context.Context, target chart.Target) error {
	for object := range p.all {
		if object.Key().GroupKind == manifest.CRD {
			defined := manifest.Define(object.Object.Object)
			if _, known := p.definitions[defined.GroupKind]; !known {
				p.definitions[defined.GroupKind] = definition{defined, object}
			}
		}
	}
	var problems []error
	needless := map[*manifest.Object]bool{}
	for object := range p.all {
		object.SetNamespace(p.Place(object.Key(), object.Addon).Namespace)
		switch first := p.objects[object.Key()]; {
		case object.GetName() == "":
		case first == nil:
			p.objects[object.Key()] = object
		case first.Addon == object.Addon && first.Step.InChart() && object.Step.InChart():
			// Of two subcharts with one CRD, Helm takes the first.
			needless[object.Object] = first.Step == CRDs && object.Step == CRDs
		case first.By(object.Addon, object.Step) && first.Addon != object.Addon && p.yields(ctx, target, object, first):
			needless[object.Object] = true
		case !canShare(first, object):
			problems = append(problems, ownedTwice(first, object))
		case first.By(object.Addon, object.Step):
			needless[object.Object] = true
		default:
			object.Unstructured = first.DeepCopy()
			first.copies = append(first.copies, object)
		}
	}
	for _, addon := range p.Addons {
		for step := range addon.Steps {
			addon.Steps[step] = slices.DeleteFunc(addon.Steps[step], func(object *manifest.Object) bool { return needless[object] })
		}
	}
	for kind, defined := range p.definitions {
		p.definitions[kind] = definition{defined.Definition, cmp.Or(p.objects[defined.Key()], defined.Placed)}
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

// yields reports whether a chart leaves an object out once it finds another's by lookup, as it will in its turn.
func (p *Plan) yields(ctx context.Context, target chart.Target, object, first *Placed) bool {
	addon, key := object.Addon, object.Key()
	isAsked := slices.ContainsFunc(addon.lookups, func(asked manifest.Key) bool { return p.Place(asked, addon) == key })
	if !isAsked || !object.Step.InChart() || object.Step == CRDs {
		return false
	}
	target = target.With(addon.EarlierAPIs()).WithObjects(map[manifest.Key]*unstructured.Unstructured{key: first.Unstructured})
	rendered, err := addon.Release.Render(ctx, target, chart.FirstInstall)
	return err == nil && !slices.ContainsFunc(slices.Concat(rendered.PreHooks, rendered.Templates, rendered.PostHooks), func(other *manifest.Object) bool {
		return p.Place(other.Key(), addon) == key
	})
}

// shareReleases tells each add-on of the releases whose objects are known. None of those still has an object
// that is in a manifest, though the object keeps its marks.
func (p *Plan) shareReleases() {
	var known []string
	for _, addon := range p.everything {
		if addon.Chart != nil && !addon.Unrendered {
			known = append(known, addon.ReleaseID())
		}
	}
	for _, addon := range p.everything {
		addon.releases = append(slices.Clip(known), addon.ReleaseID())
	}
}

// Succeeds reports whether an object with a release's marks may have moved from there to the add-on's manifests.
func (a *Addon) Succeeds(release string) bool { return slices.Contains(a.releases, release) }

// Place gives an add-on's object its namespace, or none for a kind that is known to have none.
func (p *Plan) Place(key manifest.Key, addon *Addon) manifest.Key {
	key.Namespace = cmp.Or(key.Namespace, addon.Namespace)
	if manifest.IsClusterScoped(key.GroupKind) || p.definitions[key.GroupKind].ClusterScoped {
		key.Namespace = ""
	}
	return key
}

// canShare reports whether two steps bring the same thing, so that either may apply it. A release's own
// objects carry its name, so another step can only find them there.
func canShare(first, second *Placed) bool {
	isReleased := func(o *Placed) bool { return o.Step.InChart() && o.Step != CRDs }
	if isReleased(second) || isReleased(first) && !first.By(second.Addon, second.Step) {
		return false
	}
	switch first.Key().GroupKind {
	case manifest.CRD:
		// The annotations name the generator's version, which says nothing of the schema.
		return reflect.DeepEqual(first.Object.Object["spec"], second.Object.Object["spec"])
	case manifest.Namespace:
		return reflect.DeepEqual(first.Object.Object, second.Object.Object)
	}
	return first.Addon == second.Addon && first.Step == second.Step && reflect.DeepEqual(first.Object.Object, second.Object.Object)
}

func ownedTwice(first, second *Placed) error {
	remedy := "keep it in one"
	for _, object := range []*Placed{first, second} {
		if object.Step == CRDs {
			remedy = fmt.Sprintf("keep it in one, for instance with chart.skipCRDs: [%s] on %s", object.GetName(), object.Addon.Name)
		}
	}
	if first.Key().GroupKind == manifest.CRD && !reflect.DeepEqual(first.Object.Object["spec"], second.Object.Object["spec"]) {
		remedy = "the two differ, so " + remedy
	}
	if first.Addon != second.Addon {
		remedy += ", and let the other add-on need that one"
	}
	return second.At.Errorf("%s is owned twice, by %s and by %s (%s): %s", second.Key(), second.step(), first.step(), first.At, remedy)
}

func (o *Placed) step() string { return fmt.Sprintf("the %s of %s", o.Step, o.Addon.Name) }
