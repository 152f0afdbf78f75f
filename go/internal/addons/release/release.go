// Package release installs and upgrades Helm releases, with Helm's own actions and storage.
package release

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/write"
)

const maxHistory = 10

func init() { kube.ManagedFieldsManager = write.HelmManager }

// Release is a chart on its way into a cluster.
type Release struct {
	*write.Writer
	Chart *chart.Chart
	// Applied is called between the writes of the templates and the wait for them, also if none was needed.
	Applied func(context.Context, Outcome) error
	// Awaits reports whether an object's status matters.
	Awaits func(*unstructured.Unstructured) bool

	found map[manifest.Key]*unstructured.Unstructured
}

// Outcome is what became of a release.
type Outcome struct {
	Changed bool                         // Something was written.
	Objects []*unstructured.Unstructured // Of the deployed revision, without hooks.
	Found   []*unstructured.Unstructured // See Release.Found.
	History []*releasev1.Release         // The revisions before this run.
}

// Converge makes the release the chart with its values, deployed and rolled out.
func (r *Release) Converge(ctx context.Context) (outcome Outcome, err error) {
	key := manifest.Key{GroupKind: schema.GroupKind{Kind: "release"}, Namespace: r.Chart.Namespace, Name: r.Chart.Release}
	err = cluster.Await(ctx, r.Addon, cluster.Task{Object: key, Goal: "to be deployed", Try: func(ctx context.Context) error {
		return r.attempt(ctx, &outcome)
	}})
	return outcome, err
}

// description marks a revision with what it was made from. A label would not do: 'helm upgrade' copies
// labels to the next revision, whatever it changes.
func (r *Release) description() string { return "Applied by slipway-addons, digest " + r.Chart.Digest }

func (r *Release) configure(ctx context.Context, outcome *Outcome) (*action.Configuration, error) {
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	if err := config.Init(r.Client, r.Chart.Namespace, "secret"); err != nil {
		return nil, err
	}
	helm := config.KubeClient.(*kube.Client)
	helm.Namespace = r.Chart.Namespace
	config.KubeClient = &patientClient{Interface: helm, ctx: ctx, release: r, outcome: outcome}
	config.Releases.MaxHistory = maxHistory
	return config, nil
}

func (r *Release) attempt(ctx context.Context, outcome *Outcome) error {
	config, err := r.configure(ctx, outcome)
	if err != nil {
		return err
	}
	history, err := r.history(config)
	if err != nil {
		return err
	}
	outcome.History = history
	target, err := r.target(ctx)
	if err != nil {
		return err
	}
	config.Capabilities, config.CustomTemplateFuncs = target.Capabilities(), target.Functions()
	if resources, current, err := r.current(ctx, config, history, target); err != nil {
		return err
	} else if current {
		return config.KubeClient.(kube.Waiter).Wait(resources, 0)
	}
	if len(history) > 0 {
		if err := r.unblock(config, history[len(history)-1]); err != nil {
			return err
		}
	}
	outcome.Changed = true
	if err := r.run(config, history); err != nil {
		return err
	}
	// Helm does not report a failure to store the end of an installation.
	if history, err = r.history(config); err == nil && (len(history) == 0 || history[len(history)-1].Info.Status != common.StatusDeployed) {
		err = cluster.NotYet("Helm could not record it as deployed")
	}
	return err
}

func (r *Release) history(config *action.Configuration) ([]*releasev1.Release, error) {
	stored, err := config.Releases.History(r.Chart.Release)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return nil, err
	}
	history := make([]*releasev1.Release, len(stored))
	for i, revision := range stored {
		history[i] = revision.(*releasev1.Release)
	}
	slices.SortFunc(history, func(a, b *releasev1.Release) int { return a.Version - b.Version })
	return history, nil
}

// unblock ends a revision that a killed run left pending, which Helm would wait on for ever. The Lease
// shows that no other run is at work on it.
func (r *Release) unblock(config *action.Configuration, last *releasev1.Release) error {
	status := last.Info.Status
	if !status.IsPending() && status != common.StatusUninstalling && status != common.StatusUnknown {
		return nil
	}
	r.logf(slog.LevelInfo, "revision %d of the release %s was left %s; marking it failed, and going on", last.Version, last.Name, status)
	last.SetStatus(common.StatusFailed, "Interrupted while "+status.String())
	return config.Releases.Update(last)
}

// IsUpgrade is false for a release that has never been deployed, so that its install hooks run.
func IsUpgrade(history []*releasev1.Release) bool {
	deployed := slices.ContainsFunc(history, func(revision *releasev1.Release) bool {
		return revision.Info.Status == common.StatusDeployed || revision.Info.Status == common.StatusSuperseded
	})
	return deployed && history[len(history)-1].Info.Status != common.StatusUninstalled
}

// run installs or upgrades. Helm gets no timeout and no context: all its waiting is done by patientClient.
func (r *Release) run(config *action.Configuration, history []*releasev1.Release) error {
	loaded, values, err := r.Chart.Fresh()
	if err != nil {
		return err
	}
	if !IsUpgrade(history) {
		r.logf(slog.LevelInfo, "installing %s-%s as the release %s", r.Chart.Name, r.Chart.Version, r.Chart.Release)
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.Description = r.Chart.Release, r.Chart.Namespace, r.description()
		install.Replace, install.SkipCRDs, install.TakeOwnership = true, true, r.Chart.TakeOwnership
		_, err = install.Run(loaded, values)
		return err
	}
	r.logf(slog.LevelInfo, "upgrading the release %s to %s-%s", r.Chart.Release, r.Chart.Name, r.Chart.Version)
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Description, upgrade.MaxHistory = r.Chart.Namespace, r.description(), maxHistory
	upgrade.ResetValues, upgrade.ServerSideApply, upgrade.TakeOwnership = true, "true", r.Chart.TakeOwnership
	_, err = upgrade.Run(r.Chart.Release, loaded, values)
	return err
}

func (r *Release) logf(level slog.Level, format string, args ...any) {
	cluster.Logf(level, r.Addon, format, args...)
}
