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
	"slipway/internal/addons/plan"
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

// pruneRivals deletes what a step has dropped that could keep its successor from starting: a pod holds
// ports and volumes, and a webhook may have lost its server. The rest is kept until the add-on is usable.
func (in *installer) pruneRivals(ctx context.Context, step plan.Step, applied []*unstructured.Unstructured) error {
	// What an unrendered chart has taken from pre is not known yet.
	if !in.addon.Prune || step == plan.Pre && in.addon.Unrendered {
		return nil
	}
	dropped, err := in.inventory.Dropped(ctx, func(key manifest.Key, source inventory.Source) bool {
		return source.Step == inventory.SourceOf(in.addon, step).Step && (manifest.IsWorkload(key.GroupKind) || manifest.IsWebhook(key.GroupKind))
	})
	if err == nil && slices.ContainsFunc(dropped, inventory.Dropped.IsPrunableWorkload) {
		var spared bool
		if spared, err = in.sparesControllers(ctx, applied); spared {
			dropped = slices.DeleteFunc(dropped, inventory.Dropped.IsPrunableWorkload)
		}
	}
	for _, object := range dropped {
		if err == nil && object.Kept == "" {
			err = in.prune(ctx, object)
		}
	}
	return err
}

func (in *installer) prune(ctx context.Context, object inventory.Dropped) error {
	err := in.inventory.Delete(ctx, object)
	if err == nil {
		in.note(true)
		in.logf("pruned %s", object.Key())
	}
	return err
}

// remaining returns what is dropped. With prune, that is once the custom resources with finalizers have had their turn.
func (in *installer) remaining(ctx context.Context) ([]inventory.Dropped, error) {
	all := func(manifest.Key, inventory.Source) bool { return true }
	dropped, err := in.inventory.Dropped(ctx, all)
	if err != nil || !in.addon.Prune {
		return dropped, err
	}
	pruned, err := in.finalize(ctx, dropped)
	if pruned && err == nil {
		dropped, err = in.inventory.Dropped(ctx, all)
	}
	if err != nil {
		return nil, err
	}
	return dropped, in.inventory.HoldControllers(ctx, dropped)
}

// settleDropped prunes what is left to prune. A run that has changed something says what stays.
func (in *installer) settleDropped(ctx context.Context) error {
	dropped, err := in.remaining(ctx)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(dropped, func(object inventory.Dropped) bool { return object.Held }); i >= 0 && in.addon.Prune {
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
