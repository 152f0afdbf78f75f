package plan

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/common"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// offlineTarget is the cluster that the file and the flags describe.
func offlineTarget(file *spec.File, options Options) (target chart.Target, err error) {
	stated := file.KubeVersion
	if options.KubeVersion != "" {
		stated = spec.Word{Position: source.Position{File: "--kube-version"}, Text: options.KubeVersion}
	}
	var version *common.KubeVersion
	if stated.Text != "" {
		if version, err = common.ParseKubeVersion(stated.Text); err != nil {
			return target, stated.Errorf("%q is no version of Kubernetes: write one such as 1.34.3", stated.Text)
		}
	}
	words := slices.Clone(file.APIVersions)
	for _, text := range options.APIVersions {
		words = append(words, spec.Word{Position: source.Position{File: "--api-versions"}, Text: text})
	}
	var apis []string
	for _, word := range words {
		match := apiPattern.FindStringSubmatch(word.Text)
		if match == nil {
			return target, word.Errorf("%q is no API: write one such as monitoring.coreos.com/v1 or monitoring.coreos.com/v1/ServiceMonitor", word.Text)
		}
		apis = append(apis, word.Text, match[1])
	}
	return chart.Offline(version).With(apis), nil
}

// apiPattern has the group and version as its first part. A cluster that has a kind has those too.
var apiPattern = regexp.MustCompile(`^((?:[a-z0-9.-]+/)?v[0-9][a-z0-9]*)(?:/[A-Z][A-Za-z0-9]*)?$`)

// read reads the manifests and renders the charts, a wave at a time: a chart may ask which kinds
// the cluster has, and then gets those that it will find there.
func (p *Plan) read(ctx context.Context, target chart.Target, mayNotRender bool) error {
	problems := make([]error, len(p.Addons))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, addon := range p.Addons {
		if i > 0 && addon.Wave > p.Addons[i-1].Wave {
			_ = group.Wait()
		}
		group.Go(func() error {
			problems[i] = addon.read(ctx, target, mayNotRender)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(problems...)
}

func (a *Addon) read(ctx context.Context, target chart.Target, mayNotRender bool) error {
	var problems []error
	read := func(paths []spec.Word) (all []*manifest.Object) {
		for _, path := range paths {
			objects, err := manifest.Read(path.Text)
			if err == nil && len(objects) == 0 {
				slog.Warn(fmt.Sprintf("%s: %s has no objects", path.Position, path.Text))
			}
			all, problems = append(all, objects...), append(problems, path.Blame(err))
		}
		return all
	}
	a.Steps[Pre], a.Steps[Post], a.Samples = read(a.Pre), read(a.Post), read(a.Probes)
	if a.Chart != nil {
		problems = append(problems, a.render(ctx, target, mayNotRender))
	}
	a.apis = manifest.APIs(slices.Concat(a.Steps[:]...))
	return errors.Join(problems...)
}

// EarlierAPIs lists what the CRDs bring that are applied before the add-on's chart.
func (a *Addon) EarlierAPIs() []string {
	apis := manifest.APIs(a.Steps[Pre])
	for ancestor := range a.ancestors {
		apis = append(apis, ancestor.apis...)
	}
	return apis
}

func (a *Addon) render(ctx context.Context, target chart.Target, mayNotRender bool) (err error) {
	if a.Release, err = chart.Load(a.Chart, a.Namespace); err != nil {
		return err
	}
	rendered, err := a.Release.Render(ctx, target.With(a.EarlierAPIs()), chart.FirstInstall)
	a.Steps[CRDs] = rendered.CRDs
	switch {
	case err == nil:
		a.Steps[PreHooks], a.Steps[Templates], a.Steps[PostHooks] = rendered.PreHooks, rendered.Templates, rendered.PostHooks
		a.values, a.RunsHooks, a.lookups = rendered.Values, rendered.RunsHooks, rendered.Lookups
	case len(rendered.Lookups) > 0:
		a.Unrendered = true
		slog.Warn(fmt.Sprintf("%v; it uses lookup, so it is left unchecked, and rendered against the cluster in its turn", err))
	case mayNotRender && rendered.Values != nil:
		a.Unrendered = true
	case target.Lookup == nil && a.Release.AsksForAPIs():
		return a.Chart.Path.Errorf("%s; if it wants an API that the cluster has, list that under apiVersions", strings.TrimPrefix(err.Error(), a.Chart.Path.String()+": "))
	default:
		return err
	}
	return nil
}
