package plan

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v4/pkg/chart/common"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// read reads the manifests and renders the charts, a wave at a time: a chart may ask which kinds
// the cluster has, and then gets those that it will find there.
func (p *Plan) read(inFile spec.Word, inFlag string) error {
	if inFlag != "" {
		inFile = spec.Word{Position: source.Position{File: "--kube-version"}, Text: inFlag}
	}
	var kubeVersion *common.KubeVersion
	if inFile.Text != "" {
		var err error
		if kubeVersion, err = common.ParseKubeVersion(inFile.Text); err != nil {
			return inFile.Errorf("%q is no version of Kubernetes: write one such as 1.34.3", inFile.Text)
		}
	}
	problems := make([]error, len(p.Addons))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, addon := range p.Addons {
		if i > 0 && addon.Wave > p.Addons[i-1].Wave {
			_ = group.Wait()
		}
		group.Go(func() error {
			problems[i] = addon.read(kubeVersion)
			return nil
		})
	}
	_ = group.Wait()
	return errors.Join(problems...)
}

func (a *Addon) read(kubeVersion *common.KubeVersion) error {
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
		problems = append(problems, a.render(kubeVersion))
	}
	a.apis = manifest.APIs(slices.Concat(a.Steps[:]...))
	return errors.Join(problems...)
}

func (a *Addon) render(kubeVersion *common.KubeVersion) (err error) {
	if a.Release, err = chart.Load(a.Chart, a.Namespace); err != nil {
		return err
	}
	apis := manifest.APIs(a.Steps[Pre])
	for ancestor := range a.ancestors {
		apis = append(apis, ancestor.apis...)
	}
	rendered, err := a.Release.Render(kubeVersion, apis)
	if err != nil {
		return err
	}
	a.Steps[CRDs], a.Steps[Templates] = rendered.CRDs, rendered.Templates
	a.Steps[PreHooks], a.Steps[PostHooks] = rendered.PreHooks, rendered.PostHooks
	a.values = rendered.Values
	return nil
}
