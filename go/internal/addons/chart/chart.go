// Package chart loads Helm charts and renders them, with or without a cluster.
package chart

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	helmchart "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// Chart is a chart with the values and the name of its release.
type Chart struct {
	*spec.Chart
	Name, Version string
	Namespace     string
	Digest        string // Of the chart's files and the values.
	files         []*common.File
	values        []byte
}

// Load reads a chart and its values.
func Load(given *spec.Chart, namespace string) (*Chart, error) {
	at, path := given.Path.Position, given.Path.Text
	if chartutil.ValidateReleaseName(given.Release) != nil {
		return nil, at.Errorf("Helm refuses the release name %q: set chart.release to at most 53 lower-case letters, digits and hyphens", given.Release)
	}
	if _, err := os.Stat(path); err != nil {
		return nil, at.Blame(err)
	}
	loaded, err := loader.Load(path)
	if err != nil {
		return nil, at.Errorf("%s is no chart: %v", path, err)
	}
	if loaded.Metadata.Type == "library" {
		return nil, at.Errorf("%s is a library chart: give a chart that uses it", path)
	}
	var dependencies []helmchart.Dependency
	for _, dependency := range loaded.Metadata.Dependencies {
		dependencies = append(dependencies, dependency)
	}
	if err := action.CheckDependencies(loaded, dependencies); err != nil {
		return nil, at.Errorf("%s lacks dependencies (%v): run 'helm dependency build' on it, or give its archive", path, err)
	}
	values, err := mergeValues(given)
	if err != nil {
		return nil, err
	}

	c := &Chart{Chart: given, Name: loaded.Name(), Version: loaded.Metadata.Version, Namespace: namespace, files: loaded.Raw, values: values}
	slices.SortFunc(c.files, func(a, b *common.File) int { return strings.Compare(a.Name, b.Name) })
	digest := sha256.New()
	digest.Write(values)
	for _, file := range c.files {
		digest.Write(fmt.Appendf(nil, "%q %d\n", file.Name, len(file.Data)))
		digest.Write(file.Data)
	}
	c.Digest = fmt.Sprintf("%x", digest.Sum(nil)[:12])
	return c, nil
}

// mergeValues lays each file over the last, and the inline values over them all.
func mergeValues(given *spec.Chart) ([]byte, error) {
	merged := map[string]any{}
	for _, path := range given.ValuesFiles {
		documents, err := source.ReadFile(path.Text)
		if err != nil {
			return nil, path.Blame(err)
		}
		for _, document := range documents {
			document.DropRepeatedKeys()
			values, err := document.Map()
			if err != nil {
				return nil, err
			}
			merged = loader.MergeMaps(merged, values)
		}
	}
	return json.Marshal(loader.MergeMaps(merged, given.Values))
}

// AsksForAPIs reports whether a template of the chart itself depends on which APIs the cluster has.
func (c *Chart) AsksForAPIs() bool {
	return slices.ContainsFunc(c.files, func(file *common.File) bool { return bytes.Contains(file.Data, []byte("Capabilities.APIVersions")) })
}

// Fresh returns the chart and its values for one of Helm's actions, which change what they are given.
// Numbers are floats, as they are when helm reads a values file.
func (c *Chart) Fresh() (*chartv2.Chart, map[string]any, error) {
	files := make([]*archive.BufferedFile, len(c.files))
	for i, file := range c.files {
		files[i] = &archive.BufferedFile{Name: file.Name, ModTime: file.ModTime, Data: file.Data}
	}
	loaded, err := loader.LoadFiles(files)
	var values map[string]any
	return loaded, values, errors.Join(err, json.Unmarshal(c.values, &values))
}
