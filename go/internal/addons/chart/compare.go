package chart

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"slipway/internal/addons/manifest"
)

// StillRenders reports whether the chart renders for a target as it did in a stored revision.
//
// A chart may make up passwords, certificates and dates. They are told from the rest by a second
// rendering, at another time: what differs between the two is not compared.
func (c *Chart) StillRenders(ctx context.Context, target Target, revision Revision, stored *releasev1.Release) (bool, error) {
	first, err := c.render(ctx, target, revision, time.Now)
	if err != nil {
		return false, err
	}
	was := rendering{manifest: stored.Manifest, hooks: stored.Hooks}
	if was.text() == first.text() {
		return true, nil
	}
	// This differs in every field of a date.
	second, err := c.render(ctx, target, revision, func() time.Time { return time.Now().AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second) })
	if err != nil {
		return false, err
	}
	var contents [3][]any
	for i, r := range []rendering{was, first, second} {
		objects, err := c.Objects("", r.text())
		if err != nil {
			return false, err
		}
		for _, object := range manifest.Contents(objects) {
			contents[i] = append(contents[i], object.Object)
		}
	}
	return agrees(contents[0], contents[1], contents[2]), nil
}

func (r rendering) text() string {
	parts := []string{r.manifest}
	for _, hook := range r.hooks {
		parts = append(parts, hook.Manifest)
	}
	return strings.Join(parts, "\n---\n")
}

// agrees reports whether a stored value has all that two renderings have in common.
func agrees(stored, first, second any) bool {
	if reflect.DeepEqual(first, second) {
		return reflect.DeepEqual(stored, first)
	}
	switch fields := first.(type) {
	case map[string]any:
		storedFields, _ := stored.(map[string]any)
		for name, value := range fields {
			if !agrees(storedFields[name], value, manifest.Field(second, name)) {
				return false
			}
		}
		return len(storedFields) == len(fields)
	case []any:
		storedItems, secondItems := manifest.List(stored), manifest.List(second)
		if len(fields) != len(secondItems) {
			return true
		}
		for i := range min(len(fields), len(storedItems)) {
			if !agrees(storedItems[i], fields[i], secondItems[i]) {
				return false
			}
		}
		return len(storedItems) == len(fields)
	case string:
		// Of a configuration file, the lines that both have must be there.
		// Two certificates of one second have the lines with their dates in common.
		if strings.Contains(fields, "-----BEGIN ") {
			return true
		}
		storedText, _ := stored.(string)
		secondText, _ := second.(string)
		storedLines, secondLines := strings.Split(storedText, "\n"), strings.Split(secondText, "\n")
		return !slices.ContainsFunc(strings.Split(fields, "\n"), func(line string) bool {
			return slices.Contains(secondLines, line) && !slices.Contains(storedLines, line)
		})
	}
	return true
}
