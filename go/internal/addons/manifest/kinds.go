package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds that get a treatment of their own.
var (
	APIService        = schema.GroupKind{Group: "apiregistration.k8s.io", Kind: "APIService"}
	Claim             = schema.GroupKind{Kind: "PersistentVolumeClaim"}
	ConfigMap         = schema.GroupKind{Kind: "ConfigMap"}
	CRD               = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	Job               = schema.GroupKind{Group: "batch", Kind: "Job"}
	MutatingWebhook   = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}
	Namespace         = schema.GroupKind{Kind: "Namespace"}
	Pod               = schema.GroupKind{Kind: "Pod"}
	Secret            = schema.GroupKind{Kind: "Secret"}
	Service           = schema.GroupKind{Kind: "Service"}
	ServiceAccount    = schema.GroupKind{Kind: "ServiceAccount"}
	StorageClass      = schema.GroupKind{Group: "storage.k8s.io", Kind: "StorageClass"}
	Volume            = schema.GroupKind{Kind: "PersistentVolume"}
	ValidatingWebhook = schema.GroupKind{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}
)

// builtIn has the API groups of Kubernetes itself, each with its kinds that have no namespace.
var builtIn = map[string][]string{
	"": {"Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"apps":                         nil,
	"autoscaling":                  nil,
	"batch":                        nil,
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"coordination.k8s.io":          nil,
	"discovery.k8s.io":             nil,
	"events.k8s.io":                nil,
	"extensions":                   nil,
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"networking.k8s.io":            {"IngressClass", "IPAddress", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"policy":                       {"PodSecurityPolicy"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "DeviceTaintRule", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
}

// IsBuiltIn reports whether an API group is part of Kubernetes itself.
func IsBuiltIn(group string) bool {
	_, ok := builtIn[group]
	return ok
}

// IsCustom reports whether an object is of a kind that Kubernetes itself does not have.
func IsCustom(object *unstructured.Unstructured) bool {
	return !IsBuiltIn(object.GroupVersionKind().Group)
}

// IsClusterScoped reports whether a built-in kind has no namespace.
func IsClusterScoped(kind schema.GroupKind) bool {
	return slices.Contains(builtIn[kind.Group], kind.Kind)
}

// IsWorkload reports whether objects of a kind run pods as soon as they exist.
func IsWorkload(kind schema.GroupKind) bool {
	return kind == Pod || kind == Job || kind == schema.GroupKind{Kind: "ReplicationController"} ||
		kind.Group == "apps" && kind.Kind != "ControllerRevision"
}

// IsWebhook reports whether objects of a kind register admission webhooks.
func IsWebhook(kind schema.GroupKind) bool {
	return kind == MutatingWebhook || kind == ValidatingWebhook
}

// IsPolicy reports whether objects of a kind are admission policies, or their bindings.
func IsPolicy(kind schema.GroupKind) bool {
	return kind.Group == ValidatingWebhook.Group && !IsWebhook(kind)
}

// Definition is what a CustomResourceDefinition brings.
type Definition struct {
	schema.GroupKind
	Plural        string
	Served        []string
	ClusterScoped bool
}

// Resource names the kind as roles do.
func (d Definition) Resource() schema.GroupResource {
	return schema.GroupResource{Group: d.Group, Resource: d.Plural}
}

// Define reads a CustomResourceDefinition.
func Define(crd map[string]any) Definition {
	definition := Definition{
		GroupKind:     schema.GroupKind{Group: Text(crd, "spec", "group"), Kind: Text(crd, "spec", "names", "kind")},
		Plural:        Text(crd, "spec", "names", "plural"),
		ClusterScoped: Text(crd, "spec", "scope") == "Cluster",
	}
	for _, version := range List(crd, "spec", "versions") {
		if Field(version, "served") == true {
			definition.Served = append(definition.Served, Text(version, "name"))
		}
	}
	return definition
}

// APIs lists what the CRDs among some objects serve, as a chart's .Capabilities.APIVersions does.
func APIs(objects []*Object) (apis []string) {
	for _, object := range objects {
		if object.Key().GroupKind == CRD {
			definition := Define(object.Object)
			for _, version := range definition.Served {
				apis = append(apis, definition.Group+"/"+version, definition.Group+"/"+version+"/"+definition.Kind)
			}
		}
	}
	return apis
}

// CoversResource reports whether the resources of an admission rule match one. A wildcard for the
// subresource, as in */* or pods/*, matches the resource itself too.
func CoversResource(resources []string, resource string) bool {
	return slices.ContainsFunc(resources, func(pattern string) bool {
		pattern = strings.TrimSuffix(pattern, "/*")
		return pattern == resource || pattern == "*"
	})
}
