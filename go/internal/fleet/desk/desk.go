// Package desk is the work of slipway-fleet, on an operator's own machine. It reads what the nodes publish, and asks
// each for one thing at a time. A node finishes or undoes that by itself, so nothing depends on this process.
package desk

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/kube"
)

// tick is how often times are looked at when nothing changes.
const tick = time.Second

var pace = kube.Pace{Relist: 30 * time.Minute, MaxBackoff: 2 * time.Second}

// Cluster is the API server as an operator's machine needs it. kube.Client is the real one.
type Cluster interface {
	kube.Cluster
	FollowNodes(ctx context.Context, pace kube.Pace) <-chan kube.Update[*corev1.Node]
	FollowConfigMap(ctx context.Context, pace kube.Pace, namespace, name string) <-chan kube.Update[*corev1.ConfigMap]
}

// Fleet is the cluster at one moment.
type Fleet struct {
	Members map[string]member.Member
	Lock    lock.Record
	// LockErr is why the lock cannot be read, and Away why the Nodes cannot at present.
	LockErr, Away error
}

// Read asks for the fleet once.
func Read(ctx context.Context, cluster Cluster) (*Fleet, error) {
	fleet := &Fleet{Members: map[string]member.Member{}}
	if err := cluster.EachNode(ctx, func(node *corev1.Node) { fleet.Members[node.Name] = member.Of(node) }); err != nil {
		return nil, unlisted(err)
	}
	fleet.Lock, fleet.LockErr = lock.Read(ctx, cluster)
	return fleet, nil
}

func unlisted(cause error) error {
	return fmt.Errorf("cannot list the Nodes: %w: check --kubeconfig and --context", cause)
}

// Select returns the members that a selector matches, control planes first and then by name.
func (f *Fleet) Select(selector labels.Selector) (members []member.Member) {
	var workers []member.Member
	for _, name := range slices.Sorted(maps.Keys(f.Members)) {
		switch m := f.Members[name]; {
		case !selector.Matches(labels.Set(m.Labels)):
		case m.IsControlPlane():
			members = append(members, m)
		default:
			workers = append(workers, m)
		}
	}
	return append(members, workers...)
}

// Desk keeps a Fleet up to date. It belongs to one goroutine.
type Desk struct {
	*Fleet
	// Show, if set, is told of the fleet after each change.
	Show func(*Fleet)

	cluster Cluster
	nodes   <-chan kube.Update[*corev1.Node]
	locks   <-chan kube.Update[*corev1.ConfigMap]
}

// Open follows the fleet until the context ends.
func Open(ctx context.Context, cluster Cluster) (*Desk, error) {
	d := &Desk{
		Fleet: &Fleet{}, cluster: cluster,
		nodes: cluster.FollowNodes(ctx, pace), locks: cluster.FollowConfigMap(ctx, pace, lock.Namespace, lock.Name),
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case first := <-d.nodes:
		if first.Err != nil {
			return nil, unlisted(first.Err)
		}
		d.seeNodes(first)
	}
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case first := <-d.locks:
		d.LockErr = first.Err
		d.seeLock(first)
	}
	return d, nil
}

// Wait returns once the fleet has changed, or after a tick. It reports false if the context has ended.
func (d *Desk) Wait(ctx context.Context) bool { return d.waitFor(ctx, nil) }

func (d *Desk) waitFor(ctx context.Context, other <-chan struct{}) bool {
	if d.Show != nil {
		d.Show(d.Fleet)
	}
	select {
	case <-ctx.Done():
	case <-other:
	case <-time.After(tick):
	case update := <-d.nodes:
		d.seeNodes(update)
	case update := <-d.locks:
		d.seeLock(update)
	}
	for len(d.nodes) > 0 {
		d.seeNodes(<-d.nodes)
	}
	for len(d.locks) > 0 {
		d.seeLock(<-d.locks)
	}
	return ctx.Err() == nil
}

func (d *Desk) seeNodes(update kube.Update[*corev1.Node]) {
	if update.Err != nil {
		if d.Away == nil {
			slog.Info("Waiting for the API server: " + update.Err.Error())
		}
		d.Away = update.Err
		return
	}
	if d.Away = nil; update.All {
		d.Members = map[string]member.Member{}
	}
	for _, node := range update.Objects {
		if d.Members[node.Name] = member.Of(node); update.Deleted {
			delete(d.Members, node.Name)
		}
	}
}

func (d *Desk) seeLock(update kube.Update[*corev1.ConfigMap]) {
	switch {
	case update.Err != nil: // The last that we saw stands.
	case update.Deleted || len(update.Objects) == 0:
		d.Lock, d.LockErr = lock.Record{}, fmt.Errorf("%w: apply Slipway's manifests/reboot-lock.yaml", lock.ErrUnusable)
	default:
		d.Lock, d.LockErr = lock.Parse(update.Objects[0].Data)
	}
}

// until waits for something, and reports whether it came in time.
func (d *Desk) until(ctx context.Context, limit time.Duration, done func() bool) bool {
	for start := time.Now(); !done(); {
		if time.Since(start) > limit || !d.Wait(ctx) {
			return false
		}
	}
	return true
}
