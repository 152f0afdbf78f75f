// Package manifest reads Kubernetes objects from files and folders, and finds what they name.
package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/source"
)

// Object is a Kubernetes object, and where it was read.
type Object struct {
	*unstructured.Unstructured
	At source.Position
}

// Key returns the object's identity.
func (o *Object) Key() Key { return KeyOf(o.Unstructured) }

// Key identifies an object, whichever version of its API it is written in.
type Key struct {
	schema.GroupKind
	Namespace, Name string
}

// KeyOf returns an object's identity.
func KeyOf(object *unstructured.Unstructured) Key {
	return Key{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

func (k Key) String() string {
	return k.Kind + " " + strings.TrimPrefix(k.Namespace+"/"+k.Name, "/")
}

// Portable returns a copy without what the server sets, which 'kubectl get -o yaml' leaves in a file.
func Portable(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	if Field(object.Object, "metadata", "annotations") == nil {
		unstructured.RemoveNestedField(object.Object, "metadata", "annotations")
	}
	return object
}

// The annotations by which Helm knows an object for a release's. A hook has neither.
const (
	ReleaseName      = "meta.helm.sh/release-name"
	ReleaseNamespace = "meta.helm.sh/release-namespace"
)

// ReleaseOf returns the release that has marked an object, as namespace/name, or "".
func ReleaseOf(live *unstructured.Unstructured) string {
	annotations := live.GetAnnotations()
	if annotations[ReleaseName] == "" {
		return ""
	}
	return annotations[ReleaseNamespace] + "/" + annotations[ReleaseName]
}

// Contents returns the objects without their places.
func Contents(objects []*Object) []*unstructured.Unstructured {
	list := make([]*unstructured.Unstructured, len(objects))
	for i, object := range objects {
		list[i] = object.Unstructured
	}
	return list
}

// Digest sums up an object's content.
func Digest(object *unstructured.Unstructured) string {
	content, _ := json.Marshal(object.Object) // It was decoded from JSON.
	return fmt.Sprintf("%x", sha256.Sum256(content))
}

// Text returns the string at a path, or "" if there is none.
func Text(in any, path ...string) string {
	text, _ := Field(in, path...).(string)
	return text
}

// List returns the list at a path, or nil if there is none.
func List(in any, path ...string) []any {
	list, _ := Field(in, path...).([]any)
	return list
}

// Field returns the value at a path, or nil if there is none.
func Field(in any, path ...string) any {
	for _, name := range path {
		fields, _ := in.(map[string]any)
		in = fields[name]
	}
	return in
}
