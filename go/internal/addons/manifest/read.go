package manifest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/source"
)

var extensions = []string{".yaml", ".yml", ".json"}

// Read returns the objects in a file, or in the YAML and JSON files under a folder, by name.
func Read(path string) ([]*Object, error) {
	files, err := filesUnder(path, nil)
	if err != nil {
		return nil, err
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the folder %s has no file that ends in %s: add one, or take the folder out",
			path, strings.Join(extensions, ", "))
	}
	var objects []*Object
	var problems []error
	for _, file := range files {
		documents, err := source.ReadFile(file)
		problems = append(problems, err)
		for _, document := range documents {
			found, err := fromDocument(document)
			objects, problems = append(objects, found...), append(problems, err)
		}
	}
	return objects, errors.Join(problems...)
}

// filesUnder follows links, of which Nix makes its folders, but not back into a folder that it is in.
func filesUnder(path string, parents []os.FileInfo) ([]string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case !info.IsDir() && (parents == nil || slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))):
		return []string{path}, nil
	case !info.IsDir() || slices.ContainsFunc(parents, func(parent os.FileInfo) bool { return os.SameFile(parent, info) }):
		return nil, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	var files []string
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		found, err := filesUnder(filepath.Join(path, entry.Name()), append(parents, info))
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

func fromDocument(document source.Node) ([]*Object, error) {
	if !document.IsMap() {
		return nil, document.Errorf("this is no Kubernetes object: expected apiVersion, kind and metadata")
	}
	if err := checkSingle(document); err != nil {
		return nil, err
	}
	document.DropRepeatedKeys()
	content, err := document.Map()
	if err != nil {
		return nil, err
	}
	objects := Flatten(content, document.Position)
	if items, ok := document.Field("items"); ok && isList(content) && len(items.Items()) == len(objects) {
		for i, item := range items.Items() {
			objects[i].At = item.Position
		}
	}
	var problems []error
	for _, object := range objects {
		problems = append(problems, object.validate())
	}
	return objects, errors.Join(problems...)
}

// checkSingle refuses two objects that have run together, of which kubectl would apply a mixture.
func checkSingle(document source.Node) error {
	objects := []source.Node{document}
	if items, found := document.Field("items"); found && items.IsList() {
		objects = append(objects, items.Items()...)
	}
	for _, object := range objects {
		kinds := 0
		for key := range object.Fields() {
			if name, _ := key.Text(); name == "kind" && object.IsMap() {
				kinds++
			}
			if kinds > 1 {
				return key.Errorf("this object has a second kind: put a line of --- between two objects, or a dash before each item of a List")
			}
		}
	}
	return nil
}

func isList(content map[string]any) bool {
	items, hasItems := content["items"]
	if _, isSequence := items.([]any); items != nil && !isSequence {
		return false
	}
	return Text(content, "kind") == "List" || hasItems && strings.HasSuffix(Text(content, "kind"), "List")
}

// Flatten returns a document's object, or the objects in it if it is a List.
func Flatten(content map[string]any, at source.Position) []*Object {
	if !isList(content) {
		return []*Object{{&unstructured.Unstructured{Object: content}, at}}
	}
	var objects []*Object
	for _, item := range List(content, "items") {
		fields, _ := item.(map[string]any)
		// The items of a typed list, as the API server writes it, have no kind of their own.
		if kind := strings.TrimSuffix(Text(content, "kind"), "List"); kind != "" && fields != nil && fields["kind"] == nil {
			fields["apiVersion"], fields["kind"] = content["apiVersion"], kind
		}
		objects = append(objects, Flatten(fields, at)...)
	}
	return objects
}

func (o *Object) validate() error {
	version, err := schema.ParseGroupVersion(o.GetAPIVersion())
	switch {
	case version.Group == "kustomize.config.k8s.io":
		return o.At.Errorf("a kustomization is not applied: give the output of 'kustomize build' instead")
	case o.GetAPIVersion() == "" || o.GetKind() == "":
		return o.At.Errorf("this is no Kubernetes object: it lacks apiVersion or kind")
	case err != nil:
		return o.At.Errorf("%q is no apiVersion: write one such as apps/v1", o.GetAPIVersion())
	case o.GetName() == "" && o.GetGenerateName() != "":
		return o.At.Errorf("this %s would be made anew at each run: give it a name instead of generateName", o.GetKind())
	case o.GetName() == "":
		return o.At.Errorf("this %s has no name: set metadata.name, in quotes if it looks like a number or a boolean", o.GetKind())
	case Field(o.Object, "metadata", "namespace") != nil && o.GetNamespace() != Field(o.Object, "metadata", "namespace"):
		return o.At.Errorf("the namespace of this %s is not text: put it in quotes", o.GetKind())
	}
	return nil
}
