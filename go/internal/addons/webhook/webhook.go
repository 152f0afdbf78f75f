// Package webhook proves that the API server can call a webhook.
//
// A ready Deployment and filled endpoints do not: the server may not listen yet, or its certificate may
// not be trusted yet. So the API server is made to call it, with a dry run of an object that it matches.
package webhook

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

// registration is how long the API server is given to start calling a new webhook.
const registration = 3 * time.Second

// Prober probes the webhooks of one add-on.
type Prober struct {
	Client    *cluster.Client
	Addon     string
	Namespace string
	Samples   []*unstructured.Unstructured // Tried before made-up objects.
	// FailClosedOnly leaves out the webhooks whose failures are ignored.
	FailClosedOnly bool
}

// hook has the fields that mutating and validating webhooks share.
type hook = admissionv1.ValidatingWebhook

// Tasks returns the tasks that wait for the admission and conversion webhooks among some objects.
func (p *Prober) Tasks(objects []*unstructured.Unstructured) (tasks []cluster.Task) {
	for _, object := range objects {
		task := cluster.Task{Object: manifest.KeyOf(object), Goal: "to answer"}
		switch {
		case manifest.IsWebhook(task.Object.GroupKind):
			task.Try = (&configuration{Prober: p, object: object, done: map[string]bool{}}).try
		case task.Object.GroupKind == manifest.CRD && manifest.Text(object.Object, "spec", "conversion", "strategy") == "Webhook":
			task.Goal, task.Try = "to convert", func(ctx context.Context) error { return p.converts(ctx, object) }
		default:
			continue
		}
		tasks = append(tasks, task)
	}
	return tasks
}

// configuration is the state of the wait for one webhook configuration.
type configuration struct {
	*Prober
	object      *unstructured.Unstructured
	done        map[string]bool // By backend.
	silentSince time.Time
}

// try wants one answer from each backend. A chart may register dozens of paths of one server, for kinds
// that the cluster does not have.
func (c *configuration) try(ctx context.Context) error {
	ctx = cluster.Quietly(ctx)
	live, err := c.Client.Get(ctx, c.object.GroupVersionKind(), "", c.object.GetName())
	if err != nil {
		return err
	}
	var parsed admissionv1.ValidatingWebhookConfiguration
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, &parsed); err != nil {
		return err
	}
	if c.FailClosedOnly {
		parsed.Webhooks = slices.DeleteFunc(parsed.Webhooks, func(h hook) bool { return ptr.Deref(h.FailurePolicy, "") == admissionv1.Ignore })
	}
	for _, first := range parsed.Webhooks {
		if c.done[backend(first)] {
			continue
		}
		hooks := slices.DeleteFunc(slices.Clone(parsed.Webhooks), func(h hook) bool { return backend(h) != backend(first) })
		if err := c.awaitBackend(ctx, hooks); err != nil {
			return err
		}
		c.done[backend(first)], c.silentSince = true, time.Time{}
	}
	return nil
}

func (c *configuration) awaitBackend(ctx context.Context, hooks []hook) error {
	answered, err := c.probe(ctx, hooks)
	if answered || err != nil {
		c.silentSince = time.Time{}
		return err
	}
	if c.silentSince.IsZero() {
		c.silentSince = time.Now()
	}
	if time.Since(c.silentSince) < registration {
		return cluster.NotYetf("the API server does not call %s yet", hooks[0].Name)
	}
	if err := c.listens(ctx, hooks[0].ClientConfig); err != nil {
		return err
	}
	cluster.Logf(slog.LevelWarn, c.Addon, "no dry run is known to have reached the webhook %s, so only its endpoint was checked: "+
		"list an object that it matches under probes", hooks[0].Name)
	return nil
}

// probe reports whether one of the hooks answered. If none did, the error says what was in the way;
// without an error, nothing could be made to call them.
func (c *configuration) probe(ctx context.Context, hooks []hook) (bool, error) {
	requests, err := c.requests(ctx, hooks)
	if err != nil {
		return false, err
	}
	var obstacle error
	var passed []request
	for _, send := range requests {
		err := send(ctx)
		switch {
		case slices.ContainsFunc(hooks, func(h hook) bool { return says(err, `admission webhook %q denied the request`, h.Name) }):
			return true, nil
		case says(err, "failed calling webhook") && (says(err, "timeout") || says(err, "deadline exceeded")):
			return false, cluster.NotYet(err.Error()) // The next would take as long.
		case err != nil && cluster.Classify(err) == cluster.Passing:
			if obstacle == nil {
				obstacle = cluster.NotYet(err.Error())
			}
		default:
			passed = append(passed, send)
		}
	}
	if len(passed) == 0 {
		return false, obstacle
	}
	// A dry run also passes when the webhook is not called, or fails and is ignored. The API server's
	// counters tell those apart from an answer.
	calls, err := c.countCalls(ctx, hooks, passed)
	switch {
	case err != nil:
		return false, err
	case calls.answered > 0:
		return true, nil
	case calls.ignored > 0:
		return false, cluster.NotYetf("the API server cannot call %s at %s, and ignores that as its failurePolicy allows", hooks[0].Name, backend(hooks[0]))
	}
	return false, obstacle
}

func says(err error, format string, args ...any) bool {
	return err != nil && strings.Contains(strings.ToLower(err.Error()), fmt.Sprintf(format, args...))
}
