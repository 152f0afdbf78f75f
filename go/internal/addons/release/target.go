package release

import (
	"context"
	"errors"
	"maps"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// Target asks a cluster what a chart can learn of it. Its lookups last as long as ctx.
func Target(ctx, asking context.Context, client *cluster.Client) (target chart.Target, err error) {
	if target.APIs, err = client.APIs(asking); err != nil {
		return target, err
	}
	version, err := discovery.ToDiscoveryInterfaceWithContext(client.Discovery()).ServerVersionWithContext(asking)
	if err != nil {
		return target, err
	}
	target.Version = common.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor}
	target.Lookup = func(apiVersion, kind, namespace, name string) (found map[string]any, err error) {
		wanted := schema.FromAPIVersionAndKind(apiVersion, kind)
		key := manifest.Key{GroupKind: wanted.GroupKind(), Namespace: namespace, Name: name}
		err = cluster.Await(ctx, "lookup", cluster.Task{Object: key, Goal: "to be looked up", Try: func(ctx context.Context) (err error) {
			found, err = lookUp(ctx, client, wanted, key)
			return err
		}})
		if err != nil {
			return nil, errors.New(err.Error()) // The failure is the release's, not that of what it looked for.
		}
		return found, nil
	}
	return target, nil
}

// target also notes what Found returns.
func (r *Release) target(ctx context.Context) (chart.Target, error) {
	target, err := Target(ctx, ctx, r.Client)
	r.found = map[manifest.Key]*unstructured.Unstructured{}
	lookup := target.Lookup
	target.Lookup = func(apiVersion, kind, namespace, name string) (map[string]any, error) {
		found, err := lookup(apiVersion, kind, namespace, name)
		if object := (&unstructured.Unstructured{Object: found}); Owns(r.Chart.Namespace, r.Chart.Release, object) {
			r.found[manifest.KeyOf(object)] = object
		}
		return found, err
	}
	return target, err
}

// Found returns the release's own objects that the chart has looked up by name. A chart that makes its
// password only while there is none still needs that Secret.
func (r *Release) Found() []*unstructured.Unstructured { return slices.Collect(maps.Values(r.found)) }

func lookUp(ctx context.Context, client *cluster.Client, kind schema.GroupVersionKind, key manifest.Key) (map[string]any, error) {
	var found runtime.Unstructured
	mapping, err := client.Mapping(kind)
	if err == nil && key.Name == "" {
		found, err = client.Resource(mapping, key.Namespace).List(ctx, metav1.ListOptions{})
	} else if err == nil {
		found, err = client.Resource(mapping, key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return map[string]any{}, nil
	} else if err != nil {
		return nil, err
	}
	return found.UnstructuredContent(), nil
}
