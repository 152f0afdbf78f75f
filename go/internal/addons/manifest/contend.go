package manifest

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Contend reports whether two objects are workloads whose pods ask for the same host port or volume claim.
func Contend(one, other *unstructured.Unstructured) bool {
	taken := exclusives(one)
	return slices.ContainsFunc(exclusives(other), func(wanted string) bool { return slices.Contains(taken, wanted) })
}

func exclusives(workload *unstructured.Unstructured) (found []string) {
	spec := Field(workload.Object, "spec", "template", "spec")
	if kind := KeyOf(workload).GroupKind; kind == Pod {
		spec = workload.Object["spec"]
	} else if !IsWorkload(kind) {
		return nil
	}
	for _, volume := range List(spec, "volumes") {
		if name := Text(volume, "persistentVolumeClaim", "claimName"); name != "" {
			found = append(found, Key{Claim, workload.GetNamespace(), name}.String())
		}
	}
	portField := "hostPort"
	if Field(spec, "hostNetwork") == true {
		portField = "containerPort"
	}
	for _, container := range slices.Concat(List(spec, "initContainers"), List(spec, "containers")) {
		for _, port := range List(container, "ports") {
			if number := Field(port, portField); number != nil && fmt.Sprint(number) != "0" {
				found = append(found, fmt.Sprint(number, "/", cmp.Or(Text(port, "protocol"), "TCP")))
			}
		}
	}
	return found
}
