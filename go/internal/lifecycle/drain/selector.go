package drain

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Selector picks pods by their labels, in one namespace or in all.
type Selector struct {
	text      string
	namespace string
	labels    labels.Selector
}

// ParseSelector reads "LABELS", "NAMESPACE:LABELS" or "NAMESPACE:", with LABELS as kubectl takes them.
func ParseSelector(text string) (Selector, error) {
	namespace, query, scoped := strings.Cut(text, ":")
	if !scoped {
		namespace, query = "", text
	}
	namespace = strings.TrimSpace(namespace)
	parsed, err := labels.Parse(query)
	if err != nil || (namespace == "" && parsed.Empty()) || (namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0) {
		return Selector{}, fmt.Errorf("%q is no pod selector: write it like app=storage, rook-ceph:app=osd or rook-ceph:", text) //nolint:staticcheck // The colon is syntax.
	}
	return Selector{text, namespace, parsed}, nil
}

func textsOf(selectors []Selector) (texts []string) {
	for _, selector := range selectors {
		texts = append(texts, selector.text)
	}
	return texts
}

// withTexts adds the selectors of some texts that have been parsed before.
func withTexts(selectors []Selector, texts []string) []Selector {
	selectors = slices.Clone(selectors)
	for _, text := range texts {
		if selector, err := ParseSelector(text); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

// firstMatch returns the text of the first selector that picks a pod, if any does.
func firstMatch(selectors []Selector, namespace string, podLabels map[string]string) string {
	for _, s := range selectors {
		if (s.namespace == "" || s.namespace == namespace) && s.labels.Matches(labels.Set(podLabels)) {
			return s.text
		}
	}
	return ""
}
