// Package release installs and upgrades Helm releases, with Helm's own actions and storage.
package release

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/resource"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
)

const maxHistory = 10

func init() { kube.ManagedFieldsManager = cluster.HelmManager }

// Release is a chart on its way into a cluster.
type Release struct {
	Client         *cluster.Client
	Addon          string
	Chart          *chart.Chart
	ForceConflicts bool
}

// Outcome is what became of a release.
type Outcome struct {
	Changed bool                         // Something was written.
	Objects []*unstructured.Unstructured // Of the deployed revision, without hooks.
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

func (r *Release) attempt(ctx context.Context, outcome *Outcome) error {
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	if err := config.Init(r.Client, r.Chart.Namespace, "secret"); err != nil {
		return err
	}
	helm := config.KubeClient.(*kube.Client)
	helm.Namespace = r.Chart.Namespace
	config.KubeClient = &patientClient{Interface: helm, ctx: ctx, release: r, outcome: outcome}
	config.Releases.MaxHistory = maxHistory

	history, err := r.history(config)
	if err != nil {
		return err
	}
	if len(history) > 0 {
		last := history[len(history)-1]
		if last.Info.Status == common.StatusDeployed && last.Info.Description == r.description() {
			if whole, err := r.awaitIfWhole(ctx, config, last); whole || err != nil {
				return err
			}
		}
		if err := r.unblock(config, last); err != nil {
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

// awaitIfWhole waits for an unchanged release, unless some object of it has been deleted.
func (r *Release) awaitIfWhole(ctx context.Context, config *action.Configuration, last *releasev1.Release) (bool, error) {
	resources, err := config.KubeClient.Build(strings.NewReader(last.Manifest), false)
	if err != nil {
		return false, err
	}
	resources = resources.Filter(func(one *resource.Info) bool {
		return one.Name != "" && !ready.Expires(one.Object.(*unstructured.Unstructured))
	})
	objects := objectsOf(resources)
	var missing atomic.Pointer[manifest.Key]
	tasks := make([]cluster.Task, len(objects))
	for i, object := range objects {
		key := manifest.KeyOf(object)
		tasks[i] = cluster.Task{Object: key, Goal: "to be read", Try: func(ctx context.Context) error {
			_, err := r.Client.Get(ctx, object.GroupVersionKind(), key.Namespace, key.Name)
			if apierrors.IsNotFound(err) {
				missing.Store(&key)
				return nil
			}
			return err
		}}
	}
	if err := cluster.Await(ctx, r.Addon, tasks...); err != nil {
		return false, err
	}
	if key := missing.Load(); key != nil {
		r.logf(slog.LevelInfo, "%s of the release %s is missing", key, last.Name)
		return false, nil
	}
	return true, config.KubeClient.(kube.Waiter).Wait(resources, 0)
}

// run installs a release that has never been deployed, so that its install hooks run, and upgrades any other.
// Helm gets no timeout and no context: all its waiting is done by patientClient.
func (r *Release) run(config *action.Configuration, history []*releasev1.Release) error {
	loaded, values, err := r.Chart.Fresh()
	if err != nil {
		return err
	}
	deployed := slices.ContainsFunc(history, func(revision *releasev1.Release) bool {
		return revision.Info.Status == common.StatusDeployed || revision.Info.Status == common.StatusSuperseded
	})
	if !deployed || history[len(history)-1].Info.Status == common.StatusUninstalled {
		r.logf(slog.LevelInfo, "installing %s-%s as the release %s", r.Chart.Name, r.Chart.Version, r.Chart.Release)
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.Description = r.Chart.Release, r.Chart.Namespace, r.description()
		install.Replace, install.SkipCRDs, install.ForceConflicts = true, true, r.ForceConflicts
		_, err = install.Run(loaded, values)
		return err
	}
	r.logf(slog.LevelInfo, "upgrading the release %s to %s-%s", r.Chart.Release, r.Chart.Name, r.Chart.Version)
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Description, upgrade.MaxHistory = r.Chart.Namespace, r.description(), maxHistory
	upgrade.ResetValues, upgrade.ServerSideApply, upgrade.ForceConflicts = true, "true", r.ForceConflicts
	_, err = upgrade.Run(r.Chart.Release, loaded, values)
	return err
}

func (r *Release) logf(level slog.Level, format string, args ...any) {
	slog.Log(context.Background(), level, r.Addon+": "+fmt.Sprintf(format, args...), "addon", r.Addon)
}

// Adoptable returns a copy of a chart's object with the marks by which Helm knows it for its own.
func Adoptable(object *unstructured.Unstructured, c *chart.Chart) *unstructured.Unstructured {
	object = object.DeepCopy()
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": "Helm"}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(),
		labels.Set{"meta.helm.sh/release-name": c.Release, "meta.helm.sh/release-namespace": c.Namespace}))
	return object
}
