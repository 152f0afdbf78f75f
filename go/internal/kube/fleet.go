package kube

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/rest"
)

// nodesPerPage bounds the memory that a large cluster's list takes.
const nodesPerPage = 500

// EachNode visits every Node. kubelet's credential alone may not.
func (c *Client) EachNode(ctx context.Context, visit func(*corev1.Node)) error {
	for options := (metav1.ListOptions{Limit: nodesPerPage}); ; {
		page, err := ask(ctx, c, func(ctx context.Context, api *connection) (*corev1.NodeList, error) {
			return api.core.Nodes().List(ctx, options)
		})
		if err != nil {
			return err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nil
		}
	}
}

// FollowNodes lists and watches all Nodes until the context ends.
func (c *Client) FollowNodes(ctx context.Context, pace Pace) <-chan Update[*corev1.Node] {
	return c.followNodes(ctx, pace, "")
}

// FollowConfigMap lists and watches one ConfigMap until the context ends.
func (c *Client) FollowConfigMap(ctx context.Context, pace Pace, namespace, name string) <-chan Update[*corev1.ConfigMap] {
	maps := func(api *connection) collection[*corev1.ConfigMapList] { return api.core.ConfigMaps(namespace) }
	return follow(ctx, pace, func(period time.Duration, send func(Update[*corev1.ConfigMap])) error {
		return listAndWatch(ctx, c, maps, "metadata.name="+name, period, send)
	})
}

// Version returns the API server's.
func (c *Client) Version(ctx context.Context) (string, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) (string, error) {
		var info version.Info
		body, err := api.core.RESTClient().Get().AbsPath("/version").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &info)
		}
		return info.GitVersion, err
	})
}

// Server returns the host that the kubeconfig names, or nothing if there is no usable one.
func (c *Client) Server() string {
	api, err := c.connection()
	if err != nil {
		return ""
	}
	address, err := url.Parse(api.config.Host)
	if err != nil {
		return ""
	}
	return address.Hostname()
}

// Transport returns what a typed client of another API group is made of. The daemon links none of those.
func (c *Client) Transport() (*rest.Config, *http.Client, error) {
	api, err := c.connection()
	if err != nil {
		return nil, nil, err
	}
	return api.config, &http.Client{Transport: api, Timeout: requestTimeout}, nil
}
