package write

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// policyDelay is how long the API server is given to heed a changed admission policy.
const policyDelay = 5 * time.Second

// rank orders kinds as Helm does, so that a file need not. Webhooks and admission policies come after
// the built-in kinds, which they could refuse, and before the custom ones.
func rank(object *manifest.Object) int {
	kind, known := object.Key().GroupKind, len(releaseutil.InstallOrder)
	switch {
	case !manifest.IsBuiltIn(kind.Group):
		return known + 1
	case manifest.IsWebhook(kind), manifest.IsPolicy(kind):
		return known
	default:
		// Helm does not list some, such as RuntimeClass, and they need nothing before them.
		return slices.Index(releaseutil.InstallOrder, kind.Kind)
	}
}

// Sorted returns objects in the order in which they are applied.
func Sorted(objects []*manifest.Object) []*manifest.Object {
	return slices.SortedStableFunc(slices.Values(objects), func(a, b *manifest.Object) int { return rank(a) - rank(b) })
}

// ApplyAll applies objects a kind at a time, and calls applied after each kind. It tries again after a
// passing error, and counts the objects that changed.
func (w *Writer) ApplyAll(ctx context.Context, objects []*manifest.Object, applied func([]*manifest.Object) error) (int, error) {
	var written atomic.Int64
	var turn sync.Mutex
	var policyWritten atomic.Pointer[time.Time]
	apply := func(ctx context.Context, object *manifest.Object) error {
		changed, err := w.Apply(ctx, object.Unstructured)
		if changed {
			written.Add(1)
		}
		if changed && manifest.IsPolicy(object.Key().GroupKind) {
			policyWritten.Store(new(time.Now()))
		}
		return err
	}
	try := func(ctx context.Context, object *manifest.Object) error {
		denial := apply(ctx, object)
		policy := PolicyBehind(denial, objects)
		if policy == nil {
			return denial
		}
		// The policy's old version may deny what its new one allows, so that goes first after all.
		turn.Lock()
		defer turn.Unlock()
		if err := apply(ctx, policy); err != nil {
			return err
		}
		if at := policyWritten.Load(); at != nil && time.Since(*at) < policyDelay {
			return cluster.NotYet(denial.Error())
		}
		return denial
	}
	for _, batch := range cluster.Batches(Sorted(objects), (*manifest.Object).GetKind) {
		tasks := make([]cluster.Task, len(batch))
		for i, object := range batch {
			tasks[i] = cluster.Task{Object: object.Key(), Goal: "to be applied", Try: func(ctx context.Context) error { return try(ctx, object) }}
			if object.At.File != "" {
				tasks[i].Goal += " from " + object.At.String()
			}
		}
		err := cluster.Await(ctx, w.Addon, tasks...)
		if err == nil {
			err = applied(batch)
		}
		if err != nil {
			return int(written.Load()), err
		}
	}
	return int(written.Load()), nil
}

// PolicyBehind returns the admission policy that has denied a request, if it is among some objects.
func PolicyBehind(err error, objects []*manifest.Object) *manifest.Object {
	if name := denyingPolicy(err); name != "" {
		for _, object := range objects {
			if object.GetKind() == "ValidatingAdmissionPolicy" && object.GetName() == name {
				return object
			}
		}
	}
	return nil
}
