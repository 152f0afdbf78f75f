package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/manifest"
)

// HasController reports whether a program that may write a resource's status runs by the end of an add-on.
func (p *Plan) HasController(addon *Addon, resource schema.GroupResource) bool {
	return slices.ContainsFunc(p.controllers(resource), func(role *Placed) bool { return role.By(addon, Post) })
}

// controllers returns the roles that may write a resource's status, in the add-ons that run pods.
func (p *Plan) controllers(resource schema.GroupResource) (roles []*Placed) {
	for object := range p.all {
		if object.Key().Group == "rbac.authorization.k8s.io" && writesStatus(object.Object, resource) && object.Addon.runsPods() {
			roles = append(roles, object)
		}
	}
	return roles
}

// writesStatus counts only a rule that names the API group. One for all groups is some other program's.
func writesStatus(role *manifest.Object, resource schema.GroupResource) bool {
	return slices.ContainsFunc(manifest.List(role.Object, "rules"), func(rule any) bool {
		has := func(field string, words ...any) bool {
			return slices.ContainsFunc(words, func(word any) bool { return slices.Contains(manifest.List(rule, field), word) })
		}
		return has("apiGroups", resource.Group) && has("resources", resource.Resource+"/status", "*/status", "*") && has("verbs", "update", "patch", "*")
	})
}

func (a *Addon) runsPods() bool {
	return slices.ContainsFunc(slices.Concat(a.Steps[:]...), func(object *manifest.Object) bool {
		return object.Key().Group == "apps"
	})
}
