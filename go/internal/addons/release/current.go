package release

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
)

// Next returns the revision that Converge would make, or nil if it would make none, and the stored ones.
// The APIs and the objects are those that the run would have written by then.
func (r *Release) Next(ctx context.Context, apis []string, written map[manifest.Key]*unstructured.Unstructured) (*chart.Rendered, []*releasev1.Release, error) {
	config, err := r.configure(ctx, &Outcome{})
	if err != nil {
		return nil, nil, err
	}
	history, err := r.history(config)
	if err != nil {
		return nil, nil, err
	}
	target, err := r.target(ctx)
	if err != nil {
		return nil, nil, err
	}
	target = target.With(apis).WithObjects(written)
	if _, current, err := r.current(ctx, config, history, target); current || err != nil {
		return nil, history, err
	}
	revision := chart.FirstInstall
	if IsUpgrade(history) {
		revision = chart.Revision{Number: history[len(history)-1].Version + 1, IsUpgrade: true}
	}
	rendered, err := r.Chart.Render(ctx, target, revision)
	return rendered, history, err
}

// current reports whether the last revision is deployed from the same chart and values, would render the
// same, and has lost no object. If so it returns its objects.
func (r *Release) current(ctx context.Context, config *action.Configuration, history []*releasev1.Release, target chart.Target) (kube.ResourceList, bool, error) {
	if len(history) == 0 {
		return nil, false, nil
	}
	last := history[len(history)-1]
	if last.Info.Status != common.StatusDeployed || last.Info.Description != r.description() {
		return nil, false, nil
	}
	if !r.rendersTheSame(ctx, history, target) {
		r.logf(slog.LevelInfo, "the chart renders differently from revision %d, since the cluster has changed", last.Version)
		return nil, false, nil
	}
	resources, err := config.KubeClient.Build(strings.NewReader(last.Manifest), false)
	if err != nil {
		return nil, false, err
	}
	missing, err := r.missing(ctx, slices.DeleteFunc(objectsOf(resources), isPassing))
	if missing != nil {
		r.logf(slog.LevelInfo, "%s of the release %s is missing", missing, last.Name)
	}
	return resources, missing == nil && err == nil, err
}

// isPassing reports whether an object of an earlier run may be gone, or cannot be found again.
func isPassing(object *unstructured.Unstructured) bool {
	return object.GetName() == "" || ready.Expires(object)
}

// rendersTheSame also tries without the release's own objects, which a chart that makes its password
// once did not find when it made them. A chart that no longer renders is left for the upgrade to explain.
func (r *Release) rendersTheSame(ctx context.Context, history []*releasev1.Release, target chart.Target) bool {
	last := history[len(history)-1]
	revision := chart.Revision{Number: last.Version, IsUpgrade: true}
	// Helm renders an installation as revision 1, however many have failed before it.
	if last.Info.FirstDeployed.Equal(last.Info.LastDeployed) {
		revision = chart.FirstInstall
	}
	for _, hideOwn := range []bool{false, true} {
		view, sawOwn := target, false
		view.Lookup = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
			found, err := target.Lookup(apiVersion, kind, namespace, name)
			if object := (&unstructured.Unstructured{Object: found}); Owns(r.Chart.Namespace, r.Chart.Release, object) || isHookOf(last, object) {
				if sawOwn = true; hideOwn {
					return map[string]any{}, nil
				}
			}
			return found, err
		}
		if same, _ := r.Chart.StillRenders(ctx, view, revision, last); same || !sawOwn {
			return same
		}
	}
	return false
}

func isHookOf(revision *releasev1.Release, object *unstructured.Unstructured) bool {
	return slices.ContainsFunc(revision.Hooks, func(hook *releasev1.Hook) bool {
		return hook.Kind == object.GetKind() && hook.Name == object.GetName()
	})
}

// missing returns some object that does not exist.
func (r *Release) missing(ctx context.Context, objects []*unstructured.Unstructured) (*manifest.Key, error) {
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
	err := cluster.Await(ctx, r.Addon, tasks...)
	return missing.Load(), err
}
