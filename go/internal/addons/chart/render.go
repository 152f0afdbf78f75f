package chart

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
)

// Rendered is what a first installation of a chart makes, in the order in which it makes it.
type Rendered struct {
	CRDs, PreHooks, Templates, PostHooks []*manifest.Object
	Values                               map[string]any // With the chart's defaults.
}

// Render renders the chart for a version of Kubernetes, or Helm's default if that is nil, with
// further APIs in the form group/version or group/version/Kind.
func (c *Chart) Render(kubeVersion *common.KubeVersion, apis []string) (*Rendered, error) {
	rendered, err := c.render(kubeVersion, apis)
	if err != nil && !errors.As(err, new(*source.Error)) {
		return nil, c.Path.Errorf("the chart %s does not render: %s", c.Path.Text, strings.Join(strings.Fields(err.Error()), " "))
	}
	return rendered, err
}

func (c *Chart) render(kubeVersion *common.KubeVersion, apis []string) (*Rendered, error) {
	loaded, values, err := c.Fresh()
	if err != nil {
		return nil, err
	}
	rendered := &Rendered{}
	var problems []error
	add := func(to *[]*manifest.Object, file, text string) {
		objects, err := c.objects(file, text)
		*to, problems = append(*to, objects...), append(problems, err)
	}
	// This drops the subcharts that the values switch off, and their CRDs with them.
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, err
	}
	for _, crd := range loaded.CRDObjects() {
		if !c.SkipCRDs {
			add(&rendered.CRDs, crd.Filename, string(crd.File.Data))
		}
	}
	if rendered.Values, err = util.CoalesceValues(loaded, values); err != nil {
		return nil, err
	}

	if loaded, values, err = c.Fresh(); err != nil {
		return nil, err
	}
	install := action.NewInstall(action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler)))
	install.DryRunStrategy = action.DryRunClient
	install.ReleaseName, install.Namespace = c.Release, c.Namespace
	install.KubeVersion, install.APIVersions = kubeVersion, slices.Concat(builtInKinds(), apis, manifest.APIs(rendered.CRDs))
	result, err := install.Run(loaded, values)
	if err != nil {
		return nil, err
	}
	release := result.(*releasev1.Release)
	add(&rendered.Templates, "", release.Manifest)
	for _, hook := range release.Hooks {
		if slices.Contains(hook.Events, releasev1.HookPreInstall) {
			add(&rendered.PreHooks, hook.Path, hook.Manifest)
		} else if slices.Contains(hook.Events, releasev1.HookPostInstall) {
			add(&rendered.PostHooks, hook.Path, hook.Manifest)
		}
	}
	return rendered, errors.Join(problems...)
}

var sourceComment = regexp.MustCompile(`^(?:---\n)?# Source: (.*)`)

// objects reads documents as leniently as Helm does, which lets a key appear twice.
func (c *Chart) objects(file, text string) ([]*manifest.Object, error) {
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
