package spec

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"

	"slipway/internal/addons/source"
)

// Load reads an add-on file. Its error joins every mistake that was found.
func Load(path string) (*File, error) {
	documents, err := source.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, documents)
}

func parse(path string, documents []source.Node) (*File, error) {
	if len(documents) == 0 {
		return nil, source.Position{File: path}.Errorf("the file is empty: list the add-ons under addons, or write 'addons: []'")
	}
	if len(documents) > 1 {
		return nil, documents[1].Errorf("a second document begins here: put all add-ons in one list")
	}
	// Decoding it whole refuses repeated keys, and anchors that contain themselves or multiply.
	if _, err := documents[0].Map(); err != nil {
		if !documents[0].IsMap() {
			return nil, documents[0].Errorf("expected the key addons, with a list of add-ons under it")
		}
		return nil, err
	}
	d := &decoder{dir: filepath.Dir(path)}
	file := &File{}
	d.fields(documents[0], "the file", keys{
		"timeout":     d.timeout(&file.Timeout),
		"kubeVersion": d.word(&file.KubeVersion),
		"apiVersions": d.words(&file.APIVersions, d.word),
		"addons":      d.each(func(n source.Node) { file.Addons = append(file.Addons, d.addon(n)) }),
	})
	if len(file.Addons) > MaxAddons {
		return nil, file.Addons[MaxAddons].Errorf("more than %d add-ons: split the file", MaxAddons)
	}
	return file, errors.Join(d.problems...)
}

func (d *decoder) addon(n source.Node) *Addon {
	addon := &Addon{Position: n.Position, Namespace: "default"}
	given := d.fields(n, "an add-on", keys{
		"name":           d.label(&addon.Name),
		"namespace":      d.label(&addon.Namespace),
		"needs":          d.words(&addon.Needs, d.word),
		"timeout":        d.timeout(&addon.Timeout),
		"pre":            d.words(&addon.Pre, d.path),
		"chart":          func(n source.Node) { addon.Chart = d.chart(n) },
		"post":           d.words(&addon.Post, d.path),
		"ready":          d.each(func(n source.Node) { addon.Ready = append(addon.Ready, d.condition(n)) }),
		"probes":         d.words(&addon.Probes, d.path),
		"notNeeded":      d.words(&addon.NotNeeded, d.word),
		"prune":          d.boolean(&addon.Prune),
		"forceConflicts": d.boolean(&addon.ForceConflicts),
	})
	d.require(n, "an add-on", given, "name")
	for _, word := range addon.NotNeeded {
		if kind, name, _ := strings.Cut(word.Text, "/"); kind == "" || name == "" {
			d.fail(word.Position, "%q names no object: write its kind and name, such as ConfigMap/settings", word.Text)
		}
	}
	if addon.Chart != nil {
		addon.Chart.Release = cmp.Or(addon.Chart.Release, addon.Name)
	}
	return addon
}

func (d *decoder) chart(n source.Node) *Chart {
	chart := &Chart{}
	if _, isPath := n.Text(); isPath {
		d.path(&chart.Path)(n)
		return chart
	}
	given := d.fields(n, "a chart", keys{
		"path":          d.path(&chart.Path),
		"release":       d.text(&chart.Release),
		"values":        d.values(&chart.Values),
		"valuesFiles":   d.words(&chart.ValuesFiles, d.path),
		"timeout":       d.timeout(&chart.Timeout),
		"skipCRDs":      d.allOrSome(&chart.SkipCRDs, &chart.SkippedCRDs),
		"takeOwnership": d.boolean(&chart.TakeOwnership),
	})
	d.require(n, "a chart", given, "path")
	return chart
}

func (d *decoder) condition(n source.Node) *Condition {
	const what = "an entry of ready"
	c := &Condition{Position: n.Position, Status: "True"}
	given := d.fields(n, what, keys{
		"apiVersion": d.text(&c.APIVersion),
		"kind":       d.text(&c.Kind),
		"namespace":  d.label(&c.Namespace),
		"name":       d.text(&c.Name),
		"condition":  d.text(&c.Type),
		"status":     d.text(&c.Status),
		"jsonPath":   d.text(&c.JSONPath),
		"value":      d.text(&c.Value),
		"timeout":    d.timeout(&c.Timeout),
	})
	d.require(n, what, given, "kind", "name")
	if given["status"] {
		d.require(n, "an entry with status", given, "condition")
	}
	if given["value"] {
		d.require(n, "an entry with value", given, "jsonPath")
	}
	if _, err := schema.ParseGroupVersion(c.APIVersion); err != nil {
		d.fail(n.Position, "%q is no apiVersion: write one such as apps/v1", c.APIVersion)
	}
	if c.JSONPath != "" {
		if !strings.HasPrefix(c.JSONPath, "{") {
			c.JSONPath = "{." + strings.TrimPrefix(c.JSONPath, ".") + "}"
		}
		if err := jsonpath.New("").Parse(c.JSONPath); err != nil {
			d.fail(n.Position, "%q is no JSONPath (%v): write one such as .status.phase", c.JSONPath, err)
		}
	}
	return c
}
