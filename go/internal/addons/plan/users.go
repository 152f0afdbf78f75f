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
