package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/cli-runtime/pkg/resource"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
)

// patientClient is Helm's client with three changes: it retries an object that meets a passing error,
// where Helm would fail the revision; it deletes nothing that a chart has dropped; and it waits by our
// rules, under our deadline.
type patientClient struct {
	kube.Interface
	ctx     context.Context
	release *Release
	outcome *Outcome
}

// Build leaves validation to the API server, which is as strict and spares the download of its schemas.
func (c *patientClient) Build(reader io.Reader, _ bool) (kube.ResourceList, error) {
	text, err := io.ReadAll(reader)
	if err != nil {
		return nil, err
	}
	return cluster.Rediscovering(c.release.Client, func(meta.RESTMapper) (kube.ResourceList, error) {
		resources, err := c.Interface.Build(bytes.NewReader(text), false)
		// A list of errors hides their types.
		if list := utilerrors.Aggregate(nil); errors.As(err, &list) {
			err = list.Errors()[0]
		}
		return resources, err
	})
}

func (c *patientClient) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	return &kube.Result{Created: resources}, c.write(resources, func(one *resource.Info) error {
		_, err := c.Interface.Create(kube.ResourceList{one}, options...)
		return err
	})
}

func (c *patientClient) Update(originals, targets kube.ResourceList, options ...kube.ClientUpdateOption) (*kube.Result, error) {
	for _, dropped := range objectsOf(originals.Difference(targets)) {
		c.release.logf(slog.LevelWarn, "%s is no longer in the chart, and stays: delete it if it is not wanted", manifest.KeyOf(dropped))
	}
	return &kube.Result{Updated: targets}, c.write(targets, func(one *resource.Info) error {
		target := kube.ResourceList{one}
		original := originals.Intersect(target)
		if len(original) == 0 {
			standIn := *one // Helm may read the live object into it.
			original = kube.ResourceList{&standIn}
		}
		_, err := c.Interface.Update(original, target, options...)
		return err
	})
}

// write keeps Helm's order of kinds.
func (c *patientClient) write(resources kube.ResourceList, write func(*resource.Info) error) error {
	for _, batch := range cluster.Batches(resources, func(one *resource.Info) string { return one.Mapping.GroupVersionKind.Kind }) {
		tasks := make([]cluster.Task, len(batch))
		for i, object := range objectsOf(batch) {
			tasks[i] = cluster.Task{Object: manifest.KeyOf(object), Goal: "to be applied", Try: func(context.Context) error { return write(batch[i]) }}
		}
		if err := cluster.Await(c.ctx, c.release.Addon, tasks...); err != nil {
			return err
		}
	}
	return nil
}

func (c *patientClient) GetWaiter(kube.WaitStrategy) (kube.Waiter, error) { return c, nil }

// Wait leaves out APIServices, to which a post-install hook may be the one to give a certificate.
func (c *patientClient) Wait(resources kube.ResourceList, _ time.Duration) error {
	c.outcome.Objects = objectsOf(resources)
	resources = resources.Filter(func(one *resource.Info) bool { return one.Mapping.GroupVersionKind.GroupKind() != manifest.APIService })
	return cluster.Await(c.ctx, c.release.Addon, ready.Status(c.release.Client, objectsOf(resources))...)
}

func (c *patientClient) WaitWithJobs(resources kube.ResourceList, timeout time.Duration) error {
	return c.Wait(resources, timeout)
}

// WatchUntilReady waits for a hook: a Job or a pod must run to its end.
func (c *patientClient) WatchUntilReady(resources kube.ResourceList, _ time.Duration) error {
	var tasks []cluster.Task
	for _, object := range objectsOf(resources) {
		switch manifest.KeyOf(object).GroupKind {
		case manifest.Job, manifest.CRD:
			tasks = append(tasks, ready.Status(c.release.Client, []*unstructured.Unstructured{object})...)
		case manifest.Pod:
			tasks = append(tasks, c.look(object, "to complete", func(live *unstructured.Unstructured, err error) error {
				if err != nil {
					return err
				}
				return ready.Finished(live)
			}))
		}
	}
	err := cluster.Await(c.ctx, c.release.Addon, tasks...)
	// The hook's delete policy may remove it, and with it the way to its pods.
	if failure := new(cluster.Failure); errors.As(err, &failure) {
		failure.Events = c.release.Client.LastEvents(c.ctx, failure.Object)
	}
	return err
}

func (c *patientClient) WaitForDelete(resources kube.ResourceList, _ time.Duration) error {
	var tasks []cluster.Task
	for _, object := range objectsOf(resources) {
		if object.GetName() == "" {
			continue
		}
		tasks = append(tasks, c.look(object, "to be deleted", func(_ *unstructured.Unstructured, err error) error {
			if apierrors.IsNotFound(err) {
				return nil
			}
			return cmp.Or(err, error(cluster.NotYet("the hook from an earlier run is still there")))
		}))
	}
	return cluster.Await(c.ctx, c.release.Addon, tasks...)
}

func (c *patientClient) look(object *unstructured.Unstructured, goal string, judge func(*unstructured.Unstructured, error) error) cluster.Task {
	return cluster.Task{Object: manifest.KeyOf(object), Goal: goal, Try: func(ctx context.Context) error {
		return judge(c.release.Client.Get(ctx, object.GroupVersionKind(), object.GetNamespace(), object.GetName()))
	}}
}

func objectsOf(resources kube.ResourceList) []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(resources))
	for i, one := range resources {
		objects[i] = one.Object.(*unstructured.Unstructured)
	}
	return objects
}
