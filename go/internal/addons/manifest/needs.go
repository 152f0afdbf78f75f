package manifest

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var csiDriver = schema.GroupKind{Group: "storage.k8s.io", Kind: "CSIDriver"}

// Produces returns the Secrets that well-known controllers make for this object.
func (o *Object) Produces() []Key {
	var name string
	switch o.Key().GroupKind.String() {
	case "Certificate.cert-manager.io":
		name = Text(o.Object, "spec", "secretName")
	case "ExternalSecret.external-secrets.io":
		name = cmp.Or(Text(o.Object, "spec", "target", "name"), o.GetName())
	case "ClusterExternalSecret.external-secrets.io":
		spec := o.Object["spec"]
		name = cmp.Or(Text(spec, "externalSecretSpec", "target", "name"), Text(spec, "externalSecretName"), o.GetName())
		var keys []Key
		for _, namespace := range List(spec, "namespaces") {
			keys = append(keys, Key{Secret, Text(namespace), name})
		}
		return keys
	case "SealedSecret.bitnami.com":
		name = o.GetName()
	default:
		return nil
	}
	return []Key{{Secret, o.GetNamespace(), name}}
}

// Requires returns what an object needs before it is of use to a pod: a claim's StorageClass, or a
// Certificate's issuer. A claim that names no class has a StorageClass without a name: the default.
func (o *Object) Requires() []Reference {
	s := &scanner{namespace: o.GetNamespace()}
	spec := o.Object["spec"]
	switch o.Key().GroupKind.String() {
	case Claim.String():
		s.claim(o.Object, []string{"spec"})
	case Volume.String():
		s.add(csiDriver, Text(spec, "csi", "driver"), Certain, []string{"spec.csi.driver"})
	case StorageClass.String():
		s.driver(Text(o.Object, "provisioner"), []string{"provisioner"})
		parameters, _ := o.Object["parameters"].(map[string]any)
		for _, key := range slices.Sorted(maps.Keys(parameters)) {
			if strings.HasSuffix(key, "-secret-name") && !strings.Contains(key, "expand") {
				s.namespace = Text(parameters, key+"space")
				s.add(Secret, Text(parameters, key), Certain, []string{"parameters"})
			}
		}
	case "Certificate.cert-manager.io":
		issuer := Field(spec, "issuerRef")
		kind := schema.GroupKind{Group: cmp.Or(Text(issuer, "group"), o.Key().Group), Kind: cmp.Or(Text(issuer, "kind"), "Issuer")}
		s.add(kind, Text(issuer, "name"), Certain, []string{"spec.issuerRef"})
	case "ExternalSecret.external-secrets.io":
		store := Field(spec, "secretStoreRef")
		kind := schema.GroupKind{Group: o.Key().Group, Kind: cmp.Or(Text(store, "kind"), "SecretStore")}
		s.add(kind, Text(store, "name"), Certain, []string{"spec.secretStoreRef"})
	case "Issuer.cert-manager.io", "ClusterIssuer.cert-manager.io":
		s.namespace = cmp.Or(s.namespace, "cert-manager")
		s.add(Secret, Text(spec, "ca", "secretName"), Certain, []string{"spec.ca.secretName"})
	default:
		if IsCustom(o.Unstructured) {
			s.storageClasses(spec, []string{"spec"})
		}
	}
	for i, reference := range s.found {
		if strings.Contains(reference.Kind, "Cluster") {
			s.found[i].Namespace = ""
		}
	}
	return s.found
}

// InjectedCA returns the Certificate from which cert-manager gives a webhook, an APIService or a CRD its caBundle.
func (o *Object) InjectedCA() []Reference {
	const annotation = "cert-manager.io/inject-ca-from"
	s := &scanner{}
	s.add(schema.GroupKind{Group: "cert-manager.io", Kind: "Certificate"}, o.GetAnnotations()[annotation], Likely, []string{annotation})
	return s.found
}

// IsDefaultClass reports whether an object is the StorageClass of the claims that name none.
func (o *Object) IsDefaultClass() bool {
	return o.Key().GroupKind == StorageClass && o.GetAnnotations()["storageclass.kubernetes.io/is-default-class"] == "true"
}

// readLater has the API groups and kinds that read what they name only when they use it, and that no
// rollout waits for: routes with their certificates, scrape targets with their tokens, and scheduled Jobs.
var readLater = []string{
	"CronJob.batch",
	"Ingress.networking.k8s.io",
	"gateway.networking.k8s.io",
	"gateway.networking.x-k8s.io",
	"networking.istio.io",
	"projectcontour.io",
	"traefik.containo.us",
	"traefik.io",
	"AlertmanagerConfig.monitoring.coreos.com",
	"PodMonitor.monitoring.coreos.com",
	"Probe.monitoring.coreos.com",
	"ScrapeConfig.monitoring.coreos.com",
	"ServiceMonitor.monitoring.coreos.com",
}

// ReadsLater reports whether an object can be applied and awaited before what it names.
func (o *Object) ReadsLater() bool {
	kind := o.Key().GroupKind
	return slices.Contains(readLater, kind.String()) || slices.Contains(readLater, kind.Group)
}

// Mentions reports whether a name is among the values of an object, outside its metadata.
func (o *Object) Mentions(name string) bool {
	var in func(any) bool
	in = func(value any) bool {
		switch value := value.(type) {
		case map[string]any:
			for key, child := range value {
				if key != "metadata" && Field(child, "optional") != true && in(child) {
					return true
				}
			}
		case []any:
			return slices.ContainsFunc(value, in)
		case string:
			return value == name || strings.HasSuffix(value, "/"+name) || strings.HasSuffix(value, "="+name)
		}
		return false
	}
	return in(o.Object)
}

func (s *scanner) claim(claim any, path []string) {
	spec := Field(claim, "spec")
	if spec == nil {
		return
	}
	class := Field(claim, "metadata", "annotations", corev1.BetaStorageClassAnnotation)
	if class == nil {
		class = Field(spec, "storageClassName")
	}
	switch volume := Text(spec, "volumeName"); {
	case volume != "":
		s.add(Volume, volume, Certain, append(path, "volumeName"))
	case class == nil:
		s.found = append(s.found, Reference{Key{GroupKind: StorageClass}, Likely, strings.Join(path, ".")})
	default:
		s.add(StorageClass, Text(class), Certain, append(path, "storageClassName"))
	}
}

// ownStorage matches the paths at which operators take the class of the claims that they make.
var ownStorage = regexp.MustCompile(`(?i)(storage\.|volumeclaim|persisten).*\bstorageClass(Name)?$`)

func (s *scanner) storageClasses(value any, path []string) {
	switch value := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if value["enabled"] != false {
				s.storageClasses(value[name], append(path, name))
			}
		}
	case []any:
		for _, item := range value {
			s.storageClasses(item, path)
		}
	case string:
		if strings.HasPrefix(path[len(path)-1], "storageClass") && ownStorage.MatchString(strings.Join(path, ".")) {
			s.add(StorageClass, value, Likely, path)
		}
	}
}

// driver takes no name with a slash, which is that of a provisioner other than CSI's.
func (s *scanner) driver(name string, path []string) {
	if !strings.Contains(name, "/") {
		s.add(csiDriver, name, Certain, path)
	}
}
