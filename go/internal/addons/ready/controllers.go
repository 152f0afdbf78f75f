package ready

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// Nothing in a cluster says whether a kind has a controller that reports. The more signs there are of
// one, the longer it is awaited.
const (
	possiblePatience = 10 * time.Second
	likelyPatience   = time.Minute
	endlessPatience  = time.Duration(math.MaxInt64)
)

// patience is how long a controller is given to report. It is known if a role in the plan may write the
// status, or another object of the kind has one.
func (r reporting) patience(known bool) time.Duration {
	switch {
	case !r.possible:
		return 0
	case known && r.shown:
		return endlessPatience
	case known:
		return likelyPatience
	}
	return possiblePatience
}

// Controllers waits until an add-on's custom resources have been seen by their controllers.
type Controllers struct {
	client *cluster.Client
	addon  string
	inPlan func(schema.GroupResource) bool

	mutex    sync.Mutex
	changed  bool
	updated  map[manifest.Key]*unstructured.Unstructured // Just after their spec changed.
	givenUp  map[manifest.Key]bool
	patience map[schema.GroupVersionKind]time.Duration
}

// NewControllers takes a function that says whether the plan runs a program that may write a resource's status.
func NewControllers(client *cluster.Client, addon string, inPlan func(schema.GroupResource) bool) *Controllers {
	return &Controllers{
		client: client, addon: addon, inPlan: inPlan,
		updated:  map[manifest.Key]*unstructured.Unstructured{},
		givenUp:  map[manifest.Key]bool{},
		patience: map[schema.GroupVersionKind]time.Duration{},
	}
}

// Written notes a write of the add-on, to an object of any kind.
func (c *Controllers) Written(before, after *unstructured.Unstructured) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.changed = true
	if before != nil && before.GetGeneration() != after.GetGeneration() && manifest.IsCustom(after) {
		c.updated[manifest.KeyOf(after)] = after
	}
}

// Tasks returns the tasks that wait for the custom resources among some objects. Their patience counts from now.
func (c *Controllers) Tasks(ctx context.Context, objects []*unstructured.Unstructured) (tasks []cluster.Task) {
	start, limit := time.Now(), endlessPatience
	// A wait that may be for nothing leaves time for what follows.
	if deadline, bounded := ctx.Deadline(); bounded {
		limit = time.Until(deadline) / 2
	}
	for _, object := range objects {
		if !manifest.IsCustom(object) {
			continue
		}
		key := manifest.KeyOf(object)
		tasks = append(tasks, cluster.Task{Object: key, Goal: "to be ready", Try: func(ctx context.Context) error {
			live, err := c.client.Get(ctx, object.GroupVersionKind(), key.Namespace, key.Name)
			if apierrors.IsNotFound(err) {
				return absent
			} else if err != nil {
				return err
			}
			if err := c.awaitReport(ctx, live, time.Since(start), limit); err != nil {
				return err
			}
			if err := Judge(live); err != nil || !isReported(live) {
				return err
			}
			return judgeReport(live)
		}})
	}
	return tasks
}

// awaitReport returns nil once the status speaks of the object as it is now, or is not expected to.
func (c *Controllers) awaitReport(ctx context.Context, live *unstructured.Unstructured, waited, limit time.Duration) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	key := manifest.KeyOf(live)
	observed, dated := observedGeneration(live)
	if isReported(live) && !dated {
		// A controller need not write a status that stays the same.
		if updated := c.updated[key]; updated != nil && hasSameStatus(updated, live) && waited < min(possiblePatience, limit) {
			return cluster.NotYet("its status dates from before its last change")
		}
		return nil
	}
	if isReported(live) && observed >= live.GetGeneration() {
		return nil
	}
	patience, err := c.patienceFor(ctx, live.GroupVersionKind())
	what := "no controller has reported on it"
	if isReported(live) {
		what, patience = "its status dates from before its last change", min(patience, likelyPatience)
	}
	switch {
	case err != nil:
		return err
	case patience == endlessPatience:
		return cluster.NotYetf("%s; if none will, add %s/%s to notNeeded", what, key.Kind, key.Name)
	case patience == 0, !c.changed, c.givenUp[key]:
		return nil
	case waited < min(patience, limit):
		return cluster.NotYet(what)
	}
	cluster.Logf(slog.LevelWarn, c.addon, "stopped waiting for %s after %s, as %s: state a condition under ready to wait longer, "+
		"or add %s/%s to notNeeded not to wait", key, waited.Round(time.Second), what, key.Kind, key.Name)
	c.givenUp[key] = true
	return nil
}

func (c *Controllers) patienceFor(ctx context.Context, kind schema.GroupVersionKind) (time.Duration, error) {
	if patience, known := c.patience[kind]; known {
		return patience, nil
	}
	mapping, err := c.client.Mapping(kind)
	if err != nil {
		return 0, err
	}
	version, err := c.client.Definition(ctx, mapping)
	if err != nil {
		return 0, err
	}
	reports := reportingOf(version)
	known := reports.possible && c.inPlan(mapping.Resource.GroupResource())
	if reports.possible && !known {
		others, err := c.client.Resource(mapping, metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 20})
		if err != nil {
			return 0, err
		}
		known = slices.ContainsFunc(others.Items, func(other unstructured.Unstructured) bool { return isReported(&other) })
	}
	c.patience[kind] = reports.patience(known)
	return c.patience[kind], nil
}
