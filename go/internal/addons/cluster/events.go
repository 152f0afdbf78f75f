package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/addons/manifest"
)

const (
	shownEvents  = 8
	eventTimeout = 3 * time.Second
)

// LastEvents returns the latest events of an object, and of its pods if it is a workload, oldest first.
// It gets a few seconds even if the context has ended, since that is when it is needed.
func (c *Client) LastEvents(ctx context.Context, key manifest.Key) []string {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventTimeout)
	defer cancel()
	options := metav1.ListOptions{}
	owned := map[types.UID]bool{}
	if manifest.IsWorkload(key.GroupKind) {
		owned = c.ownedBy(ctx, key)
	} else {
		options.FieldSelector = "involvedObject.kind=" + key.Kind
	}
	list, err := c.CoreV1().Events(key.Namespace).List(ctx, options)
	if err != nil {
		return []string{fmt.Sprintf("the events could not be read: %v", err)}
	}
	events := slices.DeleteFunc(list.Items, func(event corev1.Event) bool {
		about := event.InvolvedObject
		return !owned[about.UID] && (about.Kind != key.Kind || about.Name != key.Name)
	})
	slices.SortStableFunc(events, func(a, b corev1.Event) int { return lastSeen(a).Compare(lastSeen(b)) })
	var lines []string
	for _, event := range events[max(0, len(events)-shownEvents):] {
		lines = append(lines, fmt.Sprintf("%s %s, %s %s: %s", event.Type, event.Reason,
			event.InvolvedObject.Kind, event.InvolvedObject.Name, strings.Join(strings.Fields(event.Message), " ")))
	}
	return lines
}

// ownedBy finds a workload's ReplicaSets and pods, as far as they can be read.
func (c *Client) ownedBy(ctx context.Context, key manifest.Key) map[types.UID]bool {
	owned := map[types.UID]bool{}
	for _, resource := range []schema.GroupVersionResource{{Group: "apps", Version: "v1", Resource: "replicasets"}, {Version: "v1", Resource: "pods"}} {
		list, err := c.Dynamic.Resource(resource).Namespace(key.Namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			continue
		}
		for _, item := range list.Items {
			if owner := metav1.GetControllerOf(&item); owner != nil && (owned[owner.UID] || owner.Kind == key.Kind && owner.Name == key.Name) {
				owned[item.GetUID()] = true
			}
		}
	}
	return owned
}

func lastSeen(event corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time, event.CreationTimestamp.Time)
}
