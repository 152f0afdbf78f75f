package chart

import (
	"strings"
	"sync"

	"k8s.io/client-go/kubernetes/scheme"
)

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
