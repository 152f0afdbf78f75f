package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cleanup"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

// Sandboxes are the container runtime's.
type Sandboxes interface {
	List(ctx context.Context) (ids []string, err error)
	// ClearReplaced removes those of former Nodes.
	ClearReplaced(ctx context.Context) error
	// StopAll is the clean-up at the end of a shutdown.
	StopAll(ctx context.Context, timeout time.Duration) error
}

// Runtime is the Sandboxes of a real runtime.
type Runtime cleanup.Options

// List implements Sandboxes.
func (r Runtime) List(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return cri.ListIDs(ctx, r.Socket)
}

// ClearReplaced implements Sandboxes.
func (r Runtime) ClearReplaced(ctx context.Context) error {
	if r.OnlyReplaced = true; r.Keep {
		return nil
	}
	return r.clean(ctx)
}

// StopAll implements Sandboxes.
func (r Runtime) StopAll(ctx context.Context, timeout time.Duration) error {
	r.Shutdown, r.Timeout = true, timeout
	return r.clean(ctx)
}

func (r Runtime) clean(ctx context.Context) error {
	result, err := cleanup.Run(ctx, cleanup.Options(r))
	if err == nil {
		slog.Info(result.Summary())
	}
	return err
}

// record keeps the record of the Node and its sandboxes current.
func (r *reconciler) record(ctx context.Context, node *corev1.Node) error {
	stored, _ := r.store.Load() // The daemon's loop deals with one that cannot be read.
	before := stored.Node
	if before != nil && len(before.Former) > 0 {
		signal(r.clear)
	}
	sandboxes, listErr := r.Sandboxes.List(ctx)
	if node == nil && before == nil {
		return nil
	}
	if node != nil && before != nil && before.UID == node.UID && before.Cluster == r.cluster && !before.Sealed &&
		before.Address == kube.AddressOf(node) && slices.Equal(before.PodCIDRs, node.Spec.PodCIDRs) &&
		(listErr != nil || slices.Equal(sandboxes, before.Sandboxes)) {
		return nil
	}

	found, err := r.Machine.Cluster.Lookup(ctx, r.store.Node)
	if err != nil {
		return err
	}
	var sidecars map[types.UID][]string
	if len(sandboxes) > 0 {
		sidecars = cleanup.AskSidecars(ctx, r.Machine.Cluster)
	}
	var after *state.Node
	err = r.store.UpdateRecord(func(record *state.Node) *state.Node {
		if listErr == nil {
			identity.Attribute(record, r.store.Node, found, sandboxes)
		}
		if after = record; found.Node != nil {
			after = identity.Record(record, found)
			if record == nil && r.knownFromEarlierBoot {
				after.LostIn = r.store.BootID
			}
			if sidecars != nil {
				after.Sidecars = sidecars
			}
		}
		return after
	})
	if r.cluster = found.Cluster; err != nil {
		r.cluster = "" // So it is written again.
	}
	if after != nil && (before == nil || before.UID != after.UID) {
		slog.Info(fmt.Sprintf("Recorded Node %s, with UID %s", after.Name, after.UID))
		if before == nil && after.LostIn != "" {
			slog.Warn("The state of the last boot is lost. If every boot wipes it, keep it on a disk: see 'slipway doctor'")
		}
		if len(after.Former) > 0 {
			signal(r.clear)
		}
	}
	return err
}

// clearReplaced removes the sandboxes of former Nodes whenever there are some, and keeps trying.
func (r *reconciler) clearReplaced(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.clear:
		}
		_ = retry.Do(ctx, retry.Backoff(2*time.Second, time.Hour), func(ctx context.Context) error { // It ends only with the daemon.
			view, _ := r.store.View()
			going := slices.ContainsFunc(view.Standing(), func(request *state.Request) bool { return request.Forced })
			if view.Record == nil || len(view.Record.Former) == 0 || going {
				return nil
			}
			err := r.Sandboxes.ClearReplaced(ctx)
			if err == nil || ctx.Err() != nil {
				return nil
			}
			level := slog.LevelWarn
			if errors.Is(err, cleanup.ErrRuntimeAway) {
				level = slog.LevelInfo
			}
			slog.Log(ctx, level, "The former Node's sandboxes are not cleared yet, and will be tried again: "+err.Error())
			return errors.New(err.Error()) // What is permanent for one clean-up may pass before the next.
		})
	}
}
