package chart

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chartv2 "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// Revision is what a chart can learn of its release.
type Revision struct {
	Number    int
	IsUpgrade bool
}

// FirstInstall is the revision that a plan checks.
var FirstInstall = Revision{Number: 1}

// Rendered is what a revision of a chart makes, in the order in which it makes it.
type Rendered struct {
	CRDs, PreHooks, Templates, PostHooks []*manifest.Object
	Values                               map[string]any // With the chart's defaults.
	RunsHooks                            bool           // Some hook, of any event, is a Job or a pod.
	Lookups                              []manifest.Key // What the templates have asked for.
}

// quotedValue is where the YAML parser repeats a value, which may be a password.
var quotedValue = regexp.MustCompile(`(unknown anchor|invalid map key).*`)

// Render renders a revision of the chart. After an error, the result has what needs no template.
func (c *Chart) Render(ctx context.Context, target Target, revision Revision) (*Rendered, error) {
	rendered, err := c.render(ctx, target, revision, time.Now)
	if err != nil && !errors.As(err, new(*source.Error)) {
		cause := quotedValue.ReplaceAllString(strings.Join(strings.Fields(err.Error()), " "), "a value begins with * or {: pass it through quote")
		return rendered.Rendered, c.Path.Errorf("the chart %s does not render: %s", c.Path.Text, cause)
	}
	return rendered.Rendered, err
}

// rendering is a Rendered with the texts that Helm would store.
type rendering struct {
	*Rendered
	manifest string
	hooks    []*releasev1.Hook
}

// render takes Helm's own steps. Its actions would do so only for revision 1, or with a stored release.
func (c *Chart) render(ctx context.Context, target Target, revision Revision, now func() time.Time) (rendering, error) {
	r := rendering{Rendered: &Rendered{}}
	loaded, values, err := c.Fresh()
	if err != nil {
		return r, err
	}
	// This drops the subcharts that the values switch off, and their CRDs with them.
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return r, err
	}
	if r.CRDs, err = c.crds(loaded); err != nil {
		return r, err
	}
	if r.Values, err = util.CoalesceValues(loaded, values); err != nil {
		return r, err
	}
	capabilities := target.With(manifest.APIs(r.CRDs)).Capabilities()
	if wanted := loaded.Metadata.KubeVersion; wanted != "" && !chartutil.IsCompatibleRange(wanted, capabilities.KubeVersion.String()) {
		return r, fmt.Errorf("it requires kubeVersion %s, and Kubernetes is %s", wanted, capabilities.KubeVersion.Version)
	}
	scope, err := util.ToRenderValues(loaded, values, common.ReleaseOptions{
		Name: c.Release, Namespace: c.Namespace, Revision: revision.Number, IsInstall: !revision.IsUpgrade, IsUpgrade: revision.IsUpgrade,
	}, capabilities)
	if err != nil {
		return r, err
	}
	functions := target.Functions()
	functions["now"] = now
	functions["lookup"] = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		r.Lookups = append(r.Lookups, manifest.Key{GroupKind: schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind(), Namespace: namespace, Name: name})
		if target.Lookup == nil {
			return map[string]any{}, nil
		}
		return target.Lookup(apiVersion, kind, namespace, name)
	}
	files, err := engine.Engine{CustomTemplateFuncs: functions}.RenderWithContext(ctx, loaded, scope)
	if err != nil {
		return r, err
	}
	maps.DeleteFunc(files, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, documents, err := releaseutil.SortManifests(files, nil, releaseutil.InstallOrder)
	if err != nil {
		return r, err
	}
	var text strings.Builder
	for _, document := range documents {
		fmt.Fprintf(&text, "---\n# Source: %s\n%s\n", document.Name, document.Content)
	}
	r.manifest, r.hooks = text.String(), hooks
	return r, c.parse(r, revision)
}

func (c *Chart) parse(r rendering, revision Revision) error {
	var problems []error
	add := func(to *[]*manifest.Object, file, text string) {
		objects, err := c.Objects(file, text)
		*to, problems = append(*to, objects...), append(problems, err)
	}
	before, after := releasev1.HookPreInstall, releasev1.HookPostInstall
	if revision.IsUpgrade {
		before, after = releasev1.HookPreUpgrade, releasev1.HookPostUpgrade
	}
	add(&r.Templates, "", r.manifest)
	for _, hook := range r.hooks {
		r.RunsHooks = r.RunsHooks || (hook.Kind == manifest.Job.Kind || hook.Kind == manifest.Pod.Kind) && !slices.Contains(hook.Events, releasev1.HookTest)
		if slices.Contains(hook.Events, before) {
			add(&r.PreHooks, hook.Path, hook.Manifest)
		} else if slices.Contains(hook.Events, after) {
			add(&r.PostHooks, hook.Path, hook.Manifest)
		}
	}
	return errors.Join(problems...)
}

// crds reads the crds folders, without what skipCRDs names.
func (c *Chart) crds(loaded *chartv2.Chart) (crds []*manifest.Object, err error) {
	if c.SkipCRDs {
		return nil, nil
	}
	for _, file := range loaded.CRDObjects() {
		objects, err := c.Objects(file.Filename, string(file.File.Data))
		if err != nil {
			return nil, err
		}
		crds = append(crds, objects...)
	}
	var names []string
	for _, crd := range crds {
		names = append(names, crd.GetName())
	}
	for _, skipped := range c.SkippedCRDs {
		if !slices.Contains(names, skipped.Text) {
			return nil, skipped.Errorf("the crds folder of %s has no CRD %q: %s", c.Path.Text, skipped.Text, source.Suggest(skipped.Text, names))
		}
	}
	return slices.DeleteFunc(crds, func(crd *manifest.Object) bool {
		return slices.ContainsFunc(c.SkippedCRDs, func(skipped spec.Word) bool { return skipped.Text == crd.GetName() })
	}), nil
}
