package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Certainty is how sure it is that a word names an object.
type Certainty int

// Only a pod spec has a known meaning. In values and custom resources, the keys above a word are all there is.
const (
	Possible Certainty = iota // Nothing speaks against it.
	Likely                    // A key speaks of a ConfigMap or a Secret.
	Certain
)

// Reference is a place that names another object.
type Reference struct {
	Key
	Certainty Certainty
	Path      string
}

// References returns the objects without which this one cannot work. Those that it does not place
// are taken to be in its own namespace, or else in the given one.
func (o *Object) References(namespace string) []Reference {
	if o.ReadsLater() || IsWorkload(o.Key().GroupKind) && fmt.Sprint(Field(o.Object, "spec", "replicas")) == "0" {
		return nil
	}
	return o.references(namespace, IsCustom(o.Unstructured))
}

// Uses returns what an object is sure or likely to need, now or later.
func (o *Object) Uses(namespace string) (keys []Key) {
	guess := IsCustom(o.Unstructured) || o.GetKind() == "Ingress"
	for _, reference := range slices.Concat(o.references(namespace, guess), o.Requires()) {
		if reference.Certainty >= Likely {
			keys = append(keys, reference.Key)
		}
	}
	if o.Key().GroupKind == ServiceAccount {
		for _, secret := range List(o.Object, "imagePullSecrets") {
			keys = append(keys, Key{Secret, cmp.Or(o.GetNamespace(), namespace), Text(secret, "name")})
		}
	}
	return keys
}

func (o *Object) references(namespace string, guess bool) []Reference {
	s := &scanner{namespace: cmp.Or(o.GetNamespace(), namespace), guess: guess}
	for _, name := range slices.Sorted(maps.Keys(o.Object)) {
		if name != "metadata" && name != "status" && name != "kind" && name != "apiVersion" && (s.guess || name == "spec") {
			s.scan(o.Object[name], []string{name})
		}
	}
	if IsWorkload(o.Key().GroupKind) {
		for _, claim := range List(o.Object, "spec", "volumeClaimTemplates") {
			s.claim(claim, []string{"spec.volumeClaimTemplates"})
		}
	}
	made := o.Produces()
	return slices.DeleteFunc(s.found, func(r Reference) bool { return slices.Contains(made, r.Key) })
}

// ValueReferences returns the ConfigMaps and Secrets that a chart's values may name.
func ValueReferences(values map[string]any, namespace string) []Reference {
	s := &scanner{namespace: namespace, guess: true}
	s.scan(values, nil)
	return s.found
}

// Serves reports whether a workload's pods are among those of a Service.
func Serves(workload, service *unstructured.Unstructured) bool {
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	return len(selector) > 0 && IsWorkload(KeyOf(workload).GroupKind) && workload.GetNamespace() == service.GetNamespace() &&
		labels.SelectorFromSet(selector).Matches(PodLabels(workload))
}

// PodLabels returns the labels of a workload's pods.
func PodLabels(workload *unstructured.Unstructured) labels.Set {
	if KeyOf(workload).GroupKind == Pod {
		return workload.GetLabels()
	}
	set, _, _ := unstructured.NestedStringMap(workload.Object, "spec", "template", "metadata", "labels")
	return set
}

// Backends returns the Services that the API server calls because of an object.
func Backends(o *unstructured.Unstructured) []Key {
	services := []any{
		Field(o.Object, "spec", "service"), Field(o.Object, "spec", "conversion", "webhook", "clientConfig", "service"),
	}
	for _, webhook := range List(o.Object, "webhooks") {
		services = append(services, Field(webhook, "clientConfig", "service"))
	}
	var keys []Key
	for _, service := range services {
		key := Key{Service, Text(service, "namespace"), Text(service, "name")}
		if key.Name != "" && IsBuiltIn(KeyOf(o).Group) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

type scanner struct {
	namespace string
	guess     bool
	found     []Reference
}

func (s *scanner) scan(value any, path []string) {
	switch value := value.(type) {
	case map[string]any:
		if value["optional"] == true || value["enabled"] == false {
			return
		}
		if len(List(value, "containers")) > 0 {
			s.podSpec(value, path)
			if !s.guess {
				return
			}
			// A custom resource, as a Prometheus, may have its sidecars beside its other settings.
			value = maps.Clone(value)
			for _, scanned := range []string{"containers", "initContainers", "volumes", "imagePullSecrets"} {
				delete(value, scanned)
			}
		}
		outer := s.namespace
		s.namespace = cmp.Or(Text(value, "namespace"), outer)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			inner := append(path, name)
			if kind := Text(value, "kind"); name == "name" && kind != "" {
				if kind == ConfigMap.Kind || kind == Secret.Kind {
					s.add(schema.GroupKind{Kind: kind}, Text(value, name), Likely, inner)
				}
			} else if !namesSomethingElse(name) {
				s.scan(value[name], inner)
			}
		}
		s.namespace = outer
	case []any:
		for _, item := range value {
			s.scan(item, path)
		}
	case string:
		if s.guess {
			s.word(value, path, Possible)
		}
	}
}

func namesSomethingElse(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc([]string{
		"labels", "annotations", "selector", "nameoverride", "namespace", "image", "repository", "tag",
		"serviceaccount", "serviceaccountname", "classname",
	}, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
}

// word takes name, namespace/name and --flag=name for references.
func (s *scanner) word(word string, path []string, least Certainty) {
	if flag, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(flag, "-") {
		word, path = value, append(path, flag)
	}
	keys := strings.ToLower(strings.Join(path[max(0, len(path)-2):], " "))
	keys = strings.NewReplacer("-", "", "_", "").Replace(keys)
	switch {
	// ingress-nginx serves a certificate of its own until this one exists.
	case strings.Contains(keys, "defaultsslcertificate"):
	case strings.Contains(keys, "secret"):
		s.add(Secret, word, Likely, path)
	case strings.Contains(keys, "configmap"):
		s.add(ConfigMap, word, Likely, path)
	case least == Possible:
		if strings.Contains(keys, "config") || strings.Contains(keys, "existing") {
			least = Likely
		}
		s.add(ConfigMap, word, least, path)
		s.add(Secret, word, least, path)
	}
}

func (s *scanner) add(kind schema.GroupKind, name string, certainty Certainty, path []string) {
	key := Key{kind, s.namespace, name}
	if namespace, rest, ok := strings.Cut(name, "/"); ok {
		key.Namespace, key.Name = namespace, rest
	}
	if IsClusterScoped(kind) {
		key.Namespace = ""
	}
	if key.Name != "" {
		s.found = append(s.found, Reference{key, certainty, strings.Join(path, ".")})
	}
}

func (s *scanner) podSpec(spec map[string]any, path []string) {
	need := func(kind schema.GroupKind, where string, holder any, field ...string) {
		if Field(Field(holder, field[:len(field)-1]...), "optional") != true {
			s.add(kind, Text(holder, field...), Certain, append(path, where))
		}
	}
	need(ServiceAccount, "serviceAccountName", spec, "serviceAccountName")
	need(schema.GroupKind{Group: "scheduling.k8s.io", Kind: "PriorityClass"}, "priorityClassName", spec, "priorityClassName")
	need(schema.GroupKind{Group: "node.k8s.io", Kind: "RuntimeClass"}, "runtimeClassName", spec, "runtimeClassName")
	for _, claim := range List(spec, "resourceClaims") {
		need(schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaim"}, "resourceClaims", claim, "resourceClaimName")
		need(schema.GroupKind{Group: "resource.k8s.io", Kind: "ResourceClaimTemplate"}, "resourceClaims", claim, "resourceClaimTemplateName")
	}
	for _, secret := range List(spec, "imagePullSecrets") {
		need(Secret, "imagePullSecrets", secret, "name")
	}
	for _, volume := range List(spec, "volumes") {
		need(ConfigMap, "volumes", volume, "configMap", "name")
		need(Secret, "volumes", volume, "secret", "secretName")
		need(Secret, "volumes", volume, "csi", "nodePublishSecretRef", "name")
		need(Claim, "volumes", volume, "persistentVolumeClaim", "claimName")
		need(schema.GroupKind{Group: "secrets-store.csi.x-k8s.io", Kind: "SecretProviderClass"}, "volumes", volume, "csi", "volumeAttributes", "secretProviderClass")
		s.driver(Text(volume, "csi", "driver"), append(path, "volumes"))
		s.claim(Field(volume, "ephemeral", "volumeClaimTemplate"), append(path, "volumes"))
		for _, projected := range List(volume, "projected", "sources") {
			need(ConfigMap, "volumes", projected, "configMap", "name")
			need(Secret, "volumes", projected, "secret", "name")
		}
	}
	for _, list := range []string{"initContainers", "containers"} {
		for _, container := range List(spec, list) {
			for _, from := range List(container, "envFrom") {
				need(ConfigMap, list+".envFrom", from, "configMapRef", "name")
				need(Secret, list+".envFrom", from, "secretRef", "name")
			}
			for _, variable := range List(container, "env") {
				need(ConfigMap, list+".env", variable, "valueFrom", "configMapKeyRef", "name")
				need(Secret, list+".env", variable, "valueFrom", "secretKeyRef", "name")
				s.word(Text(variable, "value"), append(path, list, "env", Text(variable, "name")), Likely)
			}
			for _, argument := range slices.Concat(List(container, "command"), List(container, "args")) {
				s.word(fmt.Sprint(argument), append(path, list, "args"), Likely)
			}
		}
	}
}
