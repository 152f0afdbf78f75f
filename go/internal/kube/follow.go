package kube

import (
	"context"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/internal/host/pause"
)

// Update is news about the objects that are followed.
type Update[T runtime.Object] struct {
	Objects []T
	// All says that Objects are all there are. The first update is always of this kind.
	All bool
	// Deleted says that Objects are gone.
	Deleted bool
	// Err says why the objects cannot be followed at present. Following goes on.
	Err error
}

// Pace says how a follower treats the API server.
type Pace struct {
	// Relist is how long a watch is trusted before the objects are listed again.
	Relist time.Duration
	// MaxBackoff is the longest pause between attempts.
	MaxBackoff time.Duration
}

// FollowPods lists and watches the node's pods until the context ends.
func (c *Client) FollowPods(ctx context.Context, pace Pace) <-chan Update[*corev1.Pod] {
	return follow[*corev1.Pod](ctx, c, "pods", "spec.nodeName="+c.Name, pace)
}

// FollowNode lists and watches the Node until the context ends.
func (c *Client) FollowNode(ctx context.Context, pace Pace) <-chan Update[*corev1.Node] {
	return follow[*corev1.Node](ctx, c, "nodes", "metadata.name="+c.Name, pace)
}

// follow does without an informer, which hides its errors and backs off for longer than a spot notice.
func follow[T runtime.Object](ctx context.Context, c *Client, resource, selector string, pace Pace) <-chan Update[T] {
	const minBackoff = 100 * time.Millisecond
	updates := make(chan Update[T], 256)
	send := func(update Update[T]) {
		select {
		case updates <- update:
		case <-ctx.Done():
		}
	}
	go func() {
		for backoff := minBackoff; ; backoff = min(2*backoff, pace.MaxBackoff) {
			start := time.Now()
			if err := listAndWatch(ctx, c, resource, selector, wait.Jitter(pace.Relist, 0.2), send); err != nil && ctx.Err() == nil {
				send(Update[T]{Err: err})
			} else if time.Since(start) > pace.MaxBackoff {
				backoff = minBackoff
			}
			if !pause.For(ctx, wait.Jitter(backoff, 0.2)) {
				return
			}
		}
	}()
	return updates
}

func listAndWatch[T runtime.Object](ctx context.Context, c *Client, resource, selector string, period time.Duration, send func(Update[T])) error {
	list, err := c.request(http.MethodGet).Resource(resource).Param("fieldSelector", selector).Do(ctx).Get()
	if err != nil {
		return err
	}
	items, err := meta.ExtractListWithAlloc(list)
	if err != nil {
		return err
	}
	all := Update[T]{All: true}
	for _, item := range items {
		if object, ok := item.(T); ok {
			all.Objects = append(all.Objects, object)
		}
	}
	send(all)

	ctx, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	watcher, err := c.rest.Get().MaxRetries(0).Resource(resource).Param("fieldSelector", selector).Param("watch", "true").
		Param("resourceVersion", list.(metav1.ListInterface).GetResourceVersion()).Watch(ctx)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if object, ok := event.Object.(T); ok {
			send(Update[T]{Objects: []T{object}, Deleted: event.Type == watch.Deleted})
		} else if err := apierrors.FromObject(event.Object); ctx.Err() == nil && !apierrors.IsResourceExpired(err) {
			return err
		}
	}
	return nil
}

// Current returns the Node as an update shows it, or nil if there is none.
func Current(update Update[*corev1.Node]) *corev1.Node {
	if update.Deleted || len(update.Objects) == 0 {
		return nil
	}
	return update.Objects[0]
}
