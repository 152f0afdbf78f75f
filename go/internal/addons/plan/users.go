package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/manifest"
)

// Users returns what the objects of the whole file name, each with one that names it.
func (p *Plan) Users() map[manifest.Key]manifest.Key {
	users := map[manifest.Key]manifest.Key{}
	for object := range p.all {
		for _, used := range object.Uses(object.Addon.Namespace) {
			if _, known := users[used]; !known {
				users[used] = object.Key()
			}
		}
	}
	return users
}

// Serves reports whether a workload of the file, other than one that runs to its end, has pods behind a Service.
func (p *Plan) Serves(service *unstructured.Unstructured) bool {
	return slices.ContainsFunc(slices.Collect(p.all), func(object *Placed) bool {
		return object.Key().GroupKind != manifest.Job && manifest.Serves(object.Unstructured, service)
	})
}

// Provides reports whether the file has a Secret, or an object that it is made from.
func (p *Plan) Provides(secret manifest.Key) bool {
	return p.Has(secret) || slices.ContainsFunc(slices.Collect(p.all), func(object *Placed) bool { return slices.Contains(object.Produces(), secret) })
}

// PruningDependants returns the add-ons with prune that need one, at any remove.
func (p *Plan) PruningDependants(addon *Addon) []*Addon {
	return slices.DeleteFunc(slices.Clone(p.everything), func(other *Addon) bool { return !other.Prune || !other.ancestors[addon] })
}
