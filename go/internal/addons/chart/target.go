package chart

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"slipway/internal/addons/manifest"
)

// Lookup is the template function of that name. What does not exist is an empty map.
type Lookup func(apiVersion, kind, namespace, name string) (map[string]any, error)

// Target is what a chart can learn of the cluster that it is rendered for.
type Target struct {
	Version common.KubeVersion
	APIs    []string // As group/version and group/version/Kind.
	Lookup  Lookup   // Nil without a cluster.
}

// Offline returns an empty cluster of a version of Kubernetes, or of Helm's default if that is nil.
func Offline(version *common.KubeVersion) Target {
	target := Target{Version: common.DefaultCapabilities.KubeVersion, APIs: slices.Concat([]string(common.DefaultVersionSet), builtInKinds())}
	if version != nil {
		target.Version = *version
	}
	return target
}

// With returns the target with further APIs.
func (t Target) With(apis []string) Target {
	t.APIs = slices.Concat(t.APIs, apis)
	return t
}

// WithObjects returns the target with objects that a lookup by name finds in place of the cluster's.
func (t Target) WithObjects(objects map[manifest.Key]*unstructured.Unstructured) Target {
	lookup := t.Lookup
	t.Lookup = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		key := manifest.Key{GroupKind: schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind(), Name: name}
		// A kind without a namespace is found in any.
		for _, key.Namespace = range []string{namespace, ""} {
			if object := objects[key]; object != nil {
				return object.DeepCopy().Object, nil
			}
		}
		if lookup == nil {
			return map[string]any{}, nil
		}
		return lookup(apiVersion, kind, namespace, name)
	}
	return t
}

// Capabilities returns .Capabilities. Its APIs are in a fixed order, since a chart may list them.
func (t Target) Capabilities() *common.Capabilities {
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = t.Version
	capabilities.APIVersions = slices.Compact(slices.Sorted(slices.Values(t.APIs)))
	return capabilities
}

// Functions returns the template functions that replace Helm's. Its keys and values come in a random
// order, which would look like a change.
func (t Target) Functions() template.FuncMap {
	return template.FuncMap{
		"lookup": t.Lookup,
		"keys": func(dictionaries ...map[string]any) []string {
			keys := []string{}
			for _, dictionary := range dictionaries {
				keys = append(keys, slices.Sorted(maps.Keys(dictionary))...)
			}
			return keys
		},
		"values": func(dictionary map[string]any) []any {
			values := []any{}
			for _, key := range slices.Sorted(maps.Keys(dictionary)) {
				values = append(values, dictionary[key])
			}
			return values
		},
	}
}

// builtInKinds lists the stable kinds of Kubernetes as apps/v1/Deployment. A cluster tells a chart
// of its kinds in that form, but without one Helm lists only the groups and versions.
var builtInKinds = sync.OnceValue(func() []string {
	var kinds []string
	for kind := range scheme.Scheme.AllKnownTypes() {
		if !strings.Contains(kind.Version, "alpha") && !strings.Contains(kind.Version, "beta") {
			kinds = append(kinds, kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return kinds
})
