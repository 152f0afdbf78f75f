package kube

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
)

// ConfigMap returns a ConfigMap.
func (c *Client) ConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error) {
	var object corev1.ConfigMap
	return &object, c.request(http.MethodGet).Namespace(namespace).Resource("configmaps").Name(name).Do(ctx).Into(&object)
}

// UpdateConfigMap writes a ConfigMap back. It fails with a conflict if that has changed since it was read.
func (c *Client) UpdateConfigMap(ctx context.Context, object *corev1.ConfigMap) error {
	return c.request(http.MethodPut).Namespace(object.Namespace).Resource("configmaps").Name(object.Name).Body(object).Do(ctx).Error()
}
