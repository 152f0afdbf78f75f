package cleanup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/identity"
)

// judge asks about the Node, notes what the answer says of the listed sandboxes, and returns what no
// longer has a Node.
func (o Options) judge(ctx context.Context, record *state.Node, listed []string) (identity.Finding, identity.Remains, error) {
	patience := o.APIPatience
	if len(listed) == 0 {
		patience = min(patience, time.Second) // Nothing depends on the answer.
	}
	var seen kube.Lookup
	err := o.ask(ctx, patience, func(ctx context.Context) (err error) {
		seen, err = o.Cluster.Lookup(ctx, o.Store.Node)
		if o.AwaitDeletion && seen.Node != nil && seen.Node.DeletionTimestamp != nil {
			return fmt.Errorf("its finalizers still hold it: check the controllers of %s", strings.Join(seen.Node.Finalizers, ", "))
		}
		return err
	})
	finding := identity.Judge(record, o.Store.Node, seen)
	if err != nil {
		finding = identity.Doubt(o.Store.Node, err)
	}
	var remains identity.Remains
	note := func(stored *state.Node) *state.Node {
		switch {
		case stored == nil || stored.UID != record.UID: // The daemon has recorded a newer Node meanwhile.
			finding = identity.Doubt(o.Store.Node, errors.New("the recorded Node changed during the check: run this again"))
		case finding.Verdict != identity.Unknown:
			identity.Attribute(stored, o.Store.Node, seen, listed)
			if seen.Node != nil {
				stored = identity.Record(stored, seen)
			}
			remains = identity.RemainsOf(stored, seen)
		}
		return stored
	}
	var saveErr error
	if o.DryRun {
		note(record)
	} else {
		saveErr = o.Store.UpdateRecord(note)
	}

	if finding.Verdict != identity.Unknown {
		slog.Info(finding.Reason, "verdict", finding.Verdict)
		return finding, remains, saveErr
	}
	if err == nil {
		err = errors.New(finding.Reason)
	}
	return finding, identity.Remains{}, errors.Join(fmt.Errorf("nothing is removed without proof that Node %s was deleted: %w", o.Store.Node, err), saveErr)
}

// withoutLivePods drops the orphans whose pods the API server still has on this node. After `kubectl replace --force`
// the Node is new, but was never away for long enough to lose its pods.
func (o Options) withoutLivePods(ctx context.Context, sandboxes []cri.Sandbox, orphans []string) (unwanted []string, err error) {
	listed := slices.DeleteFunc(slices.Clone(sandboxes), func(sandbox cri.Sandbox) bool { return !slices.Contains(orphans, sandbox.ID) })
	if len(listed) == 0 {
		return nil, nil
	}
	var pods []corev1.Pod
	err = o.ask(ctx, o.APIPatience, func(ctx context.Context) (err error) {
		pods, err = o.Cluster.Pods(ctx)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("nothing is removed without knowing which pods the new Node %s still has: %w", o.Store.Node, err)
	}
	for _, sandbox := range listed {
		if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return runtimeUID(&pod) == sandbox.UID }) {
			unwanted = append(unwanted, sandbox.ID)
		}
	}
	return unwanted, nil
}

// ask repeats a request for some time.
func (o Options) ask(ctx context.Context, patience time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return retry.Do(ctx, retry.Backoff(400*time.Millisecond, 400*time.Millisecond), func(ctx context.Context) error {
		err := kube.Confirm(ctx, o.Cluster, func() error { return request(ctx) })
		if errors.Is(err, kube.ErrKubeconfig) { // Only kubelet would write one, and it is not running.
			return retry.Permanent(err)
		}
		return err
	})
}
