package inventory

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// isPrunableWorkload is true of a workload that nothing keeps.
func (d Dropped) isPrunableWorkload() bool {
	return d.Kept == "" && manifest.IsWorkload(d.Key().GroupKind)
}

// markServers keeps what is dropped while the API server must call it. Which roles and settings those use
// cannot be told, so only webhooks, APIServices and custom resources with finalizers still go, unless they make a Secret.
func (in *Inventory) markServers(ctx context.Context, dropped []Dropped) error {
	why, err := in.needOfServers(ctx, dropped)
	for i, object := range dropped {
		goes := slices.Contains(callerKinds, object.Key().GroupKind) || object.HasFinalizers() && !object.makesSecret()
		if why != "" && object.Kept == "" && !goes {
			dropped[i].Kept, dropped[i].Held = why, true
		}
	}
	return err
}

// needOfServers says what calls the dropped workloads or Services, or returns "".
func (in *Inventory) needOfServers(ctx context.Context, dropped []Dropped) (string, error) {
	isServer := func(object Dropped) bool {
		return object.isPrunableWorkload() || object.Kept == "" && object.Key().GroupKind == manifest.Service
	}
	if !slices.ContainsFunc(dropped, isServer) {
		return "", nil
	}
	callers, err := in.stayingCallers(ctx)
	if err != nil {
		return "", err
	}
	for _, caller := range callers {
		for _, key := range requiredBackends(caller) {
			service, err := in.read(ctx, key)
			if err != nil {
				return "", err
			}
			if stated := in.stated(key); stated != nil {
				service = stated
			}
			if service != nil && in.wouldLose(service, dropped) {
				return fmt.Sprintf("%s still calls %s, and would block requests without its server", manifest.KeyOf(caller), key), nil
			}
		}
	}
	return "", nil
}

// read is get, tried again after a passing error.
func (in *Inventory) read(ctx context.Context, key manifest.Key) (live *unstructured.Unstructured, err error) {
	err = cluster.Await(ctx, in.addon.Name, cluster.Task{Object: key, Goal: "to be read", Try: func(ctx context.Context) (err error) {
		live, err = in.get(ctx, key)
		return err
	}})
	return live, err
}

// stated returns the add-on's manifest of an object, if any. In a diff, the cluster still has the old one.
func (in *Inventory) stated(key manifest.Key) *unstructured.Unstructured {
	if owner := in.plan.Owner(key); owner != nil && owner.Addon == in.addon {
		return owner.Unstructured
	}
	return nil
}

// wouldLose reports whether pruning would take a Service, or the last of the file's workloads behind it.
func (in *Inventory) wouldLose(service *unstructured.Unstructured, dropped []Dropped) bool {
	serves := func(object Dropped) bool { return object.Kept == "" && manifest.Serves(object.Unstructured, service) }
	return in.hasDropped(manifest.KeyOf(service)) || slices.ContainsFunc(dropped, serves) && !in.plan.Serves(service)
}

func (in *Inventory) hasDropped(key manifest.Key) bool {
	_, had := in.entries[key]
	return had && !in.has[key] && !in.plan.Has(key)
}

// stayingCallers returns the webhook configurations, APIServices and CRDs that outlast the pruning, whoever made them.
func (in *Inventory) stayingCallers(ctx context.Context) (staying []*unstructured.Unstructured, err error) {
	dropped, err := in.DroppedCallers(ctx)
	if err != nil {
		return nil, err
	}
	callers, err := in.list(ctx, slices.Concat(callerKinds, []schema.GroupKind{manifest.CRD})...)
	for _, live := range callers {
		isPruned := func(object Dropped) bool {
			return object.GetUID() == live.GetUID() && object.Kept == "" && object.Step != ""
		}
		if slices.ContainsFunc(dropped, isPruned) {
			continue
		}
		if stated := in.stated(manifest.KeyOf(live)); stated != nil && len(manifest.Backends(stated)) > 0 {
			live = stated
		}
		staying = append(staying, live)
	}
	return staying, err
}

// requiredBackends leaves out the Services of webhooks whose failures are ignored.
func requiredBackends(caller *unstructured.Unstructured) []manifest.Key {
	if manifest.IsWebhook(manifest.KeyOf(caller).GroupKind) {
		caller = caller.DeepCopy()
		caller.Object["webhooks"] = slices.DeleteFunc(manifest.List(caller.Object, "webhooks"), func(hook any) bool {
			return manifest.Text(hook, "failurePolicy") == "Ignore"
		})
	}
	return manifest.Backends(caller)
}
