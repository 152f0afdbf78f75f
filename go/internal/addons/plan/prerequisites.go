package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// checkDefinitions finds custom resources that would be applied before their CRD.
func (p *Plan) checkDefinitions() error {
	type use struct {
		addon *Addon
		step  Step
		kind  string
	}
	var problems []error
	checked := map[use]bool{}
	for object := range p.all {
		kind := object.GroupVersionKind()
		crd, known := p.definitions[kind.GroupKind()]
		this := use{object.Addon, object.Step, kind.String()}
		if !known || checked[this] {
			continue
		}
		checked[this] = true
		switch {
		case !slices.Contains(crd.Served, kind.Version):
			problems = append(problems, object.At.Errorf("%s is written in version %s, which its CRD (%s) does not serve: use one of [%s]",
				object.Key(), kind.Version, crd.At, strings.Join(crd.Served, ", ")))
		// Helm looks up the kinds of all templates before it applies any, or runs a hook.
		case object.Step == Templates && crd.Addon == object.Addon && (crd.Step == Templates || crd.Step == PreHooks):
			problems = append(problems, object.At.Errorf("%s is in the same chart as its CRD (%s), which Helm cannot install at once: "+
				"move the CRD to the chart's crds folder or to pre, or the %s to post", object.Key(), crd.At, kind.Kind))
		case !crd.By(object.Addon, object.Step):
			problems = append(problems, object.At.Errorf("%s, in %s, needs its CRD, but %s",
				object.Key(), object.step(), tooLate(crd.Placed, object, "the CRD")))
		}
	}
	return errors.Join(problems...)
}

// checkReferences finds steps that would wait for an object that only a later step provides.
func (p *Plan) checkReferences() error {
	providers := map[manifest.Key]*Placed{}
	for object := range p.all {
		for _, key := range object.Produces() {
			providers[key] = object
		}
	}
	var problems []error
	for _, addon := range p.Addons {
		reported := map[manifest.Key]bool{}
		names := addon.ownNames()
		check := func(user *Placed, at source.Position, who string, reference manifest.Reference) {
			provider := cmp.Or(p.objects[reference.Key], providers[reference.Key])
			if provider == nil || provider.By(addon, user.Step) || reported[reference.Key] || addon.doesNotNeed(reference.Key) {
				return
			}
			if reference.Certainty == manifest.Possible && names[reference.Name] {
				return
			}
			doubt := ""
			if reference.Certainty != manifest.Certain {
				if provider.Addon == addon && provider.Step.InChart() && user.Step.InChart() {
					return
				}
				doubt = fmt.Sprintf("; if it is not needed that early, add %s/%s to notNeeded", reference.Kind, reference.Name)
			}
			reported[reference.Key] = true
			problems = append(problems, at.Errorf("%s needs %s (%s), but %s%s", who, reference.Key, reference.Path, tooLate(provider, user, "it"), doubt))
		}
		for step, objects := range addon.Steps {
			for _, object := range objects {
				user := &Placed{object, addon, Step(step)}
				who := fmt.Sprintf("%s, in %s,", object.Key(), user.step())
				for _, reference := range object.References(addon.Namespace) {
					check(user, object.At, who, reference)
				}
				for _, service := range manifest.Backends(object.Unstructured) {
					check(&Placed{object, addon, Post}, object.At, who, manifest.Reference{Key: service, Certainty: manifest.Certain, Path: "service"})
				}
			}
		}
		for _, reference := range manifest.ValueReferences(addon.values, addon.Namespace) {
			reference.Path = "the value " + reference.Path
			check(&Placed{Addon: addon, Step: Templates}, addon.Chart.Path.Position, "the chart of "+addon.Name, reference)
		}
	}
	return errors.Join(problems...)
}

// ownNames returns the words that an add-on has other reasons to use than to name a ConfigMap or Secret.
func (a *Addon) ownNames() map[string]bool {
	names := map[string]bool{a.Name: true, a.Namespace: true}
	if a.Release != nil {
		names[a.Release.Name], names[a.Release.Release] = true, true
	}
	for _, object := range slices.Concat(a.Steps[:]...) {
		if kind := object.Key().GroupKind; kind != manifest.ConfigMap && kind != manifest.Secret {
			names[object.GetName()] = true
		}
	}
	return names
}

func (a *Addon) doesNotNeed(key manifest.Key) bool {
	return slices.ContainsFunc(a.NotNeeded, func(word spec.Word) bool { return strings.EqualFold(word.Text, key.Kind+"/"+key.Name) })
}

// checkConditions completes each condition from the objects in the plan, and finds those that wait
// for a later add-on.
func (p *Plan) checkConditions() error {
	var problems []error
	for _, addon := range p.Addons {
		for _, condition := range addon.Ready {
			var late *Placed
			for object := range p.all {
				if !addon.means(condition, object) {
					continue
				}
				if late = object; object.By(addon, Post) {
					condition.APIVersion, condition.Kind, late = object.GetAPIVersion(), object.GetKind(), nil
					break
				}
			}
			if late != nil {
				problems = append(problems, condition.Errorf("%s waits for %s, but %s",
					addon.Name, late.Key(), tooLate(late, &Placed{Addon: addon, Step: Post}, "it")))
			}
		}
	}
	return errors.Join(problems...)
}

func (a *Addon) means(condition *spec.Condition, object *Placed) bool {
	return object.GetName() == condition.Name && strings.EqualFold(object.GetKind(), condition.Kind) &&
		(condition.APIVersion == "" || condition.APIVersion == object.GetAPIVersion()) &&
		(object.GetNamespace() == "" || object.GetNamespace() == cmp.Or(condition.Namespace, a.Namespace))
}

// tooLate says when the provider is applied, and how to have it in time for the user.
func tooLate(provider, user *Placed, it string) string {
	from := fmt.Sprintf("%s comes with %s (%s)", it, provider.step(), provider.At)
	switch {
	case provider.Addon != user.Addon && provider.Addon.ancestors[user.Addon]:
		return fmt.Sprintf("%s, and %s waits for %s: move %s to the pre of %[3]s, or to an add-on that %[3]s needs",
			from, provider.Addon.Name, user.Addon.Name, it)
	case provider.Addon != user.Addon:
		return fmt.Sprintf("%s, for which %s does not wait: add %s to the needs of %[2]s", from, user.Addon.Name, provider.Addon.Name)
	case provider.Step == Post:
		return fmt.Sprintf("%s, which are applied later: move %s from post to pre", from, it)
	case user.Step == Pre:
		return fmt.Sprintf("%s, which is applied later: move the %s from pre to post", from, user.GetKind())
	default:
		return fmt.Sprintf("%s, which Helm applies later: take %s out of the chart, and put it in pre", from, it)
	}
}
