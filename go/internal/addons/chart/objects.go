package chart

import (
	"bufio"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
)

var sourceComment = regexp.MustCompile(`^(?:---\n)?# Source: (.*)`)

// Objects reads rendered documents as leniently as Helm does, which lets a key appear twice.
func (c *Chart) Objects(file, text string) ([]*manifest.Object, error) {
	var objects []*manifest.Object
	for reader := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if match := sourceComment.FindSubmatch(document); match != nil {
			file = string(match[1])
		}
		_, inChart, _ := strings.Cut(file, "/")
		at := source.Position{File: filepath.Join(c.Path.Text, inChart)}
		var content map[string]any
		if err = errors.Join(err, yaml.Unmarshal(document, &content)); err != nil {
			return nil, at.Errorf("not valid YAML: %v", err)
		}
		if len(content) == 0 {
			continue
		}
		for _, object := range manifest.Flatten(content, at) {
			if object.GetAPIVersion() == "" || object.GetKind() == "" {
				return nil, at.Errorf("this renders something that lacks apiVersion or kind")
			}
			objects = append(objects, object)
		}
	}
}
