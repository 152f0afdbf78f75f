package kube

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const maxEventMessage = 1000

// RecordEvent creates an Event about the Node.
func (c *Client) RecordEvent(ctx context.Context, reason, message string, warning bool) error {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%.200s.%x", c.node, now.UnixNano())},
		// kubelet too gives the name as the UID, and `kubectl describe node` looks for that.
		InvolvedObject: corev1.ObjectReference{Kind: "Node", Name: c.node, UID: types.UID(c.node)},
		Reason:         reason,
		Message:        strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], ""),
		Type:           corev1.EventTypeNormal,
		Source:         corev1.EventSource{Component: Manager, Host: c.node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		_, err := api.core.Events(metav1.NamespaceDefault).Create(ctx, event, metav1.CreateOptions{})
		return err
	})
}
