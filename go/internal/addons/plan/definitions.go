package plan

import (
	"errors"
	"slices"
	"strings"
)

// checkDefinitions finds custom resources that would be applied before their CRD. A chart may render one
// just because the cluster serves its kind by now, and then needs no CRD from the plan.
func (p *Plan) checkDefinitions(served []string) error {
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
		case object.Step.InChart() && slices.Contains(served, object.GetAPIVersion()+"/"+kind.Kind):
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
