package cluster

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"slipway/internal/addons/manifest"
)

// Definition returns the entry of a CRD's versions for a custom kind, or nil if no CRD defines it.
func (c *Client) Definition(ctx context.Context, mapping *meta.RESTMapping) (any, error) {
	crd, err := c.Get(ctx, manifest.CRD.WithVersion("v1"), "", mapping.Resource.GroupResource().String())
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, version := range manifest.List(crd.Object, "spec", "versions") {
		if manifest.Text(version, "name") == mapping.Resource.Version {
			return version, nil
		}
	}
	return nil, nil
}

// APIs lists what the cluster serves, as group/version and group/version/Kind. A chart is upgraded when
// this changes, so it waits out an API server's start, when the CRDs are not listed yet, and it keeps an
// aggregated API whose server is down.
func (c *Client) APIs(ctx context.Context) (apis []string, err error) {
	if err := c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error(); apierrors.IsInternalError(err) {
		return nil, NotYet("the API server is not ready")
	}
	_, lists, err := discovery.ToDiscoveryInterfaceWithContext(c.Discovery()).ServerGroupsAndResourcesWithContext(ctx)
	down, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partial {
		return nil, err
	}
	for version := range down {
		apis = append(apis, version.String())
	}
	for _, list := range lists {
		apis = append(apis, list.GroupVersion)
		for _, resource := range list.APIResources {
			apis = append(apis, list.GroupVersion+"/"+resource.Kind)
		}
	}
	return apis, nil
}

// CreatableKinds lists the kinds of an API group that can be created just now, in each version.
func (c *Client) CreatableKinds(group string) (kinds []schema.GroupVersionKind) {
	groups, err := c.Discovery().ServerGroups()
	if err != nil {
		return nil
	}
	for _, served := range groups.Groups {
		if served.Name != group {
			continue
		}
		for _, version := range served.Versions {
			list, err := c.Discovery().ServerResourcesForGroupVersion(version.GroupVersion)
			if err != nil {
				continue
			}
			for _, resource := range list.APIResources {
				if !strings.Contains(resource.Name, "/") && slices.Contains(resource.Verbs, "create") {
					kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: version.Version, Kind: resource.Kind})
				}
			}
		}
	}
	return kinds
}
