package apply

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/inventory"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
	"slipway/internal/addons/webhook"
)

// answerTimeout is how long a dropped webhook or APIService gets to show that it still works.
const answerTimeout = 8 * time.Second

// record stores the inventory. Without prune, a run that changes nothing does not begin one.
func (in *installer) record(ctx context.Context) error {
	if !in.addon.Prune && !in.changed.Load() && !in.inventory.IsStored() {
		return nil
	}
	return in.inventory.Save(ctx)
}

func (in *installer) prune(ctx context.Context, object inventory.Dropped) error {
	err := in.inventory.Delete(ctx, object)
	if err == nil {
		in.note(true)
		in.logf("pruned %s", object.Key())
	}
	return err
}

// pruneUnkept prunes those of some objects that nothing keeps.
func (in *installer) pruneUnkept(ctx context.Context, dropped []inventory.Dropped) error {
	for _, object := range dropped {
		if object.Kept != "" {
			continue
		}
		if err := in.prune(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// remaining returns what is dropped. With prune, that is once the custom resources with finalizers have had their turn.
func (in *installer) remaining(ctx context.Context) ([]inventory.Dropped, error) {
	for {
		dropped, err := in.inventory.Dropped(ctx, func(manifest.Key, inventory.Source) bool { return true })
		if err != nil || !in.addon.Prune {
			return dropped, err
		}
		if err := in.inventory.HoldForFinalizers(ctx, dropped); err != nil {
			return nil, err
		}
		if pruned, err := in.finalize(ctx, dropped); err != nil || !pruned {
			return dropped, err
		}
	}
}

// settleDropped prunes what is left to prune. A run that has changed something says what stays.
func (in *installer) settleDropped(ctx context.Context) error {
	dropped, err := in.remaining(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(dropped, func(object inventory.Dropped) bool { return object.Held }); i >= 0 && in.addon.Prune {
		in.putOff = true
		cluster.Logf(slog.LevelWarn, in.addon.Name, "pruning is put off, since %s", dropped[i].Kept)
	}
	for _, object := range dropped {
		from := map[string]string{"pre": "the pre-manifests", "chart": "the chart", "post": "the post-manifests"}[object.Step]
		switch {
		case in.addon.Prune && object.Kept == "":
			if err := in.prune(ctx, object); err != nil {
				return err
			}
		case in.addon.Prune && object.IsFinalizing():
			cluster.Logf(slog.LevelWarn, in.addon.Name, "%s is still there, since %s", object.Key(), object.Kept)
		case !in.changed.Load(), in.addon.Prune && object.Held:
		case object.Kept != "":
			in.logf("%s is no longer in %s, and stays, since %s", object.Key(), from, object.Kept)
		default:
			cluster.Logf(slog.LevelWarn, in.addon.Name, "%s is no longer in %s, and stays: delete it if it is not wanted, or set prune", object.Key(), from)
		}
	}
	return in.record(ctx)
}

// resumePruning prunes what was held for the custom resources of later add-ons, which have now had their turn.
func (in *installer) resumePruning(ctx context.Context) error {
	ctx, cancel := cluster.Within(ctx, in.addon.Timeout.Duration, "the add-on's timeout")
	defer cancel()
	dropped, err := in.remaining(ctx)
	if err != nil {
		return err
	}
	if err := in.pruneUnkept(ctx, dropped); err != nil {
		return err
	}
	return in.record(ctx)
}

// pruneBlockers deletes the dropped webhooks that already block requests, which may be the add-on's own.
func (in *installer) pruneBlockers(ctx context.Context) error {
	if !in.addon.Prune || in.addon.Unrendered {
		return nil
	}
	dropped, err := in.inventory.DroppedCallers(ctx)
	for _, object := range dropped {
		if err == nil && object.Kept == "" && object.Step != "" && in.outage(ctx, object) != nil {
			err = in.prune(ctx, object)
		}
	}
	return err
}

// checkDroppedCallers fails the add-on for as long as it has left the API server calling what does not answer.
func (in *installer) checkDroppedCallers(ctx context.Context) error {
	dropped, err := in.inventory.DroppedCallers(ctx)
	if err != nil {
		return err
	}
	for _, object := range dropped {
		cause := in.outage(ctx, object)
		if cause == nil {
			continue
		}
		remedy := fmt.Sprintf("delete it with 'kubectl delete %s %s'", object.GetKind(), object.GetName())
		if object.Kept != "" {
			remedy = "bring its server back, since " + object.Kept
		} else if object.Step != "" {
			remedy += ", or set prune"
		}
		return fmt.Errorf("%s is no longer in the add-on, and blocks the requests that it is for (%w): %s", object.Key(), cause, remedy)
	}
	return nil
}

// outage returns why the API server cannot call an object, or nil if it can or need not.
func (in *installer) outage(ctx context.Context, object inventory.Dropped) error {
	objects := []*unstructured.Unstructured{object.Unstructured}
	prober := &webhook.Prober{Client: in.client, Addon: in.addon.Name, Namespace: in.addon.Namespace, FailClosedOnly: true}
	var cause error
	tasks := append(prober.Tasks(objects), ready.Status(in.client, objects)...)
	for i, task := range tasks {
		tasks[i].Goal, tasks[i].Timeout = "to answer, although the add-on has dropped it", answerTimeout
		tasks[i].Try = func(attempt context.Context) error {
			err := task.Try(attempt)
			if attempt.Err() == nil {
				cause = err
			}
			return err
		}
	}
	if err := in.await(ctx, tasks); err != nil {
		return cmp.Or(cause, err)
	}
	return nil
}
