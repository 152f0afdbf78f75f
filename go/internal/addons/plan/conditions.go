package plan

import (
	"cmp"
	"errors"
	"strings"

	"slipway/internal/addons/spec"
)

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
