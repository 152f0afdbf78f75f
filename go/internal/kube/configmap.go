package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ConfigMap returns a ConfigMap.
func (c *Client) ConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) (*corev1.ConfigMap, error) {
		return api.core.ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{})
	})
}

// UpdateConfigMap writes a ConfigMap back. It fails with a conflict if that has changed since it was read.
func (c *Client) UpdateConfigMap(ctx context.Context, object *corev1.ConfigMap) error {
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		_, err := api.core.ConfigMaps(object.Namespace).Update(ctx, object, metav1.UpdateOptions{})
		return err
	})
}
