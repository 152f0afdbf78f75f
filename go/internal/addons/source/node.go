package source

import (
	"encoding/json"
	"fmt"
	"iter"
	"log/slog"

	"go.yaml.in/yaml/v3"
	kubejson "k8s.io/apimachinery/pkg/util/json"
)

// Node is a value in a file.
type Node struct {
	Position
	yaml *yaml.Node
}

func wrap(file string, node *yaml.Node) Node {
	at := Position{file, node.Line}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return Node{at, node}
}

// IsNull reports whether the value is left empty.
func (n Node) IsNull() bool { return n.yaml.ShortTag() == "!!null" }

// IsMap reports whether the value has keys.
func (n Node) IsMap() bool { return n.yaml.Kind == yaml.MappingNode }

// IsList reports whether the value has items.
func (n Node) IsList() bool { return n.yaml.Kind == yaml.SequenceNode }

// Text returns a scalar as it was written.
func (n Node) Text() (string, bool) { return n.yaml.Value, n.yaml.Kind == yaml.ScalarNode }

// Bool returns a scalar that is true or false.
func (n Node) Bool() (value, ok bool) {
	value, ok = booleans[n.yaml.Value]
	return value, ok
}

// Items returns a list's items.
func (n Node) Items() []Node {
	items := make([]Node, len(n.yaml.Content))
	for i, item := range n.yaml.Content {
		items[i] = wrap(n.File, item)
	}
	return items
}

// Fields yields a map's own keys and values, in the file's order.
func (n Node) Fields() iter.Seq2[Node, Node] {
	return func(yield func(Node, Node) bool) {
		for items := n.Items(); len(items) >= 2 && yield(items[0], items[1]); items = items[2:] {
		}
	}
}

// Field returns the value of one of a map's own keys.
func (n Node) Field(name string) (Node, bool) {
	for key, value := range n.Fields() {
		if text, _ := key.Text(); text == name {
			return value, true
		}
	}
	return Node{}, false
}

// Map returns a map's content in the types that JSON has.
func (n Node) Map() (map[string]any, error) {
	if !n.IsMap() {
		return nil, n.Errorf("expected keys and values here")
	}
	var decoded any
	if err := withKubectlBooleans(n.yaml, map[*yaml.Node]*yaml.Node{}).Decode(&decoded); err != nil {
		return nil, syntaxError(n.Position, err)
	}
	var result map[string]any
	data, err := json.Marshal(decoded)
	if err == nil {
		err = kubejson.Unmarshal(data, &result)
	}
	if err != nil {
		return nil, n.Errorf("a value here has no form in JSON (%v): put it in quotes", err)
	}
	return result, nil
}

// DropRepeatedKeys keeps the last value of each key, as kubectl and Helm do, and warns of the others.
func (n Node) DropRepeatedKeys() { dropRepeatedKeys(n.File, n.yaml) }

func dropRepeatedKeys(file string, node *yaml.Node) {
	last := map[string]int{}
	for i, child := range node.Content {
		dropRepeatedKeys(file, child)
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			last[child.Value] = i
		}
	}
	if node.Kind != yaml.MappingNode || 2*len(last) == len(node.Content) {
		return
	}
	var kept []*yaml.Node
	for i := 0; i < len(node.Content); i += 2 {
		if key := node.Content[i]; last[key.Value] == i || key.Tag != "!!str" {
			kept = append(kept, key, node.Content[i+1])
		} else {
			slog.Warn(fmt.Sprintf("%s: the key %q comes again in line %d, and only that counts", Position{file, key.Line}, key.Value, node.Content[last[key.Value]].Line))
		}
	}
	node.Content = kept
}

// retag makes text of dates and of keys, since JSON has no other form for them.
func retag(node *yaml.Node) {
	for i, child := range node.Content {
		isKey := node.Kind == yaml.MappingNode && i%2 == 0 && child.Tag != "!!merge"
		if child.Kind == yaml.ScalarNode && (isKey || child.Tag == "!!timestamp") {
			child.Tag = "!!str"
		}
		retag(child)
	}
}

// booleans are those of YAML 1.1, which kubectl and Helm read.
var booleans = map[string]bool{
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
	"yes": true, "Yes": true, "YES": true, "no": false, "No": false, "NO": false,
	"on": true, "On": true, "ON": true, "off": false, "Off": false, "OFF": false,
	"y": true, "Y": true, "n": false, "N": false,
}

// withKubectlBooleans returns a copy in which a bare yes or off is a boolean. An anchor is copied once.
func withKubectlBooleans(node *yaml.Node, anchors map[*yaml.Node]*yaml.Node) *yaml.Node {
	if known := anchors[node]; known != nil {
		return known
	}
	copied := *node
	if node.Anchor != "" {
		anchors[node] = &copied
	}
	if node.Alias != nil {
		copied.Alias = withKubectlBooleans(node.Alias, anchors)
	}
	if value, ok := booleans[node.Value]; ok && node.Kind == yaml.ScalarNode && node.Style == 0 {
		copied.Tag, copied.Value = "!!bool", "false"
		if value {
			copied.Value = "true"
		}
	}
	copied.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		if node.Kind != yaml.MappingNode || i%2 == 1 {
			child = withKubectlBooleans(child, anchors)
		}
		copied.Content[i] = child
	}
	return &copied
}
