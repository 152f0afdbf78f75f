package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"

	"slipway/internal/host/retry"
)

// Update is a change to the objects that are followed.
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

// collection is what following needs of a typed client, whose lists are of the type L.
type collection[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// FollowPods lists and watches the node's pods until the context ends.
func (c *Client) FollowPods(ctx context.Context, pace Pace) <-chan Update[*corev1.Pod] {
	pods := func(api *connection) collection[*corev1.PodList] { return api.core.Pods(metav1.NamespaceAll) }
	return follow(ctx, pace, func(period time.Duration, send func(Update[*corev1.Pod])) error {
		return listAndWatch(ctx, c, pods, "spec.nodeName="+c.node, period, send)
	})
}

// FollowNode lists and watches the Node until the context ends.
func (c *Client) FollowNode(ctx context.Context, pace Pace) <-chan Update[*corev1.Node] {
	return c.followNodes(ctx, pace, "metadata.name="+c.node)
}

func (c *Client) followNodes(ctx context.Context, pace Pace, selector string) <-chan Update[*corev1.Node] {
	nodes := func(api *connection) collection[*corev1.NodeList] { return api.core.Nodes() }
	return follow(ctx, pace, func(period time.Duration, send func(Update[*corev1.Node])) error {
		return listAndWatch(ctx, c, nodes, selector, period, send)
	})
}

// follow does without an informer, which hides its errors and backs off for longer than a spot notice.
func follow[T runtime.Object](ctx context.Context, pace Pace, round func(time.Duration, func(Update[T])) error) <-chan Update[T] {
	const minBackoff = 100 * time.Millisecond
	updates := make(chan Update[T], 256)
	send := func(update Update[T]) {
		select {
		case updates <- update:
		case <-ctx.Done():
		}
	}
	go func() {
		for pauses := retry.Backoff(minBackoff, pace.MaxBackoff); ; {
			start := time.Now()
			if err := round(wait.Jitter(pace.Relist, 0.2), send); err != nil && ctx.Err() == nil {
				send(Update[T]{Err: err})
			} else if time.Since(start) > pace.MaxBackoff {
				pauses = retry.Backoff(minBackoff, pace.MaxBackoff)
			}
			if !retry.Sleep(ctx, pauses()) {
				return
			}
		}
	}()
	return updates
}

func listAndWatch[T, L runtime.Object](
	ctx context.Context, c *Client, of func(*connection) collection[L], selector string, period time.Duration, send func(Update[T]),
) error {
	var objects collection[L]
	list, err := ask(ctx, c, func(ctx context.Context, api *connection) (L, error) {
		objects = of(api)
		return objects.List(ctx, metav1.ListOptions{FieldSelector: selector})
	})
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
	version := any(list).(metav1.ListInterface).GetResourceVersion()
	watcher, err := objects.Watch(ctx, metav1.ListOptions{FieldSelector: selector, ResourceVersion: version})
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
