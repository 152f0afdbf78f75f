package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
)

// patientClient is Helm's client with three changes: it writes objects as we write manifests, where Helm
// would fail the revision at a passing error; it deletes nothing that a chart has dropped; and it waits by
// our rules, under our deadline.
type patientClient struct {
	kube.Interface
	ctx     context.Context
	release *Release
	outcome *Outcome

	hookFailed bool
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

func (c *patientClient) Create(resources kube.ResourceList, _ ...kube.ClientCreateOption) (*kube.Result, error) {
	return &kube.Result{Created: resources}, c.write(resources)
}

func (c *patientClient) Update(_, targets kube.ResourceList, _ ...kube.ClientUpdateOption) (*kube.Result, error) {
	return &kube.Result{Updated: targets}, c.write(targets)
}

// write creates the objects with a generateName last, since only a name can be applied.
func (c *patientClient) write(resources kube.ResourceList) error {
	var named []*manifest.Object
	var creations []cluster.Task
	for _, one := range resources {
		object := one.Object.(*unstructured.Unstructured)
		if one.Name != "" {
			named = append(named, &manifest.Object{Unstructured: object})
			continue
		}
		creations = append(creations, cluster.Task{Object: manifest.KeyOf(object), Goal: "to be created", Try: func(context.Context) error {
			_, err := c.Interface.Create(kube.ResourceList{one}, kube.ClientCreateOptionServerSideApply(false, false))
			return err
		}})
	}
	if _, err := c.release.ApplyAll(c.ctx, named, func([]*manifest.Object) error { return nil }); err != nil {
		return err
	}
	return cluster.Await(c.ctx, c.release.Addon, creations...)
}

func (c *patientClient) GetWaiter(kube.WaitStrategy) (kube.Waiter, error) { return c, nil }

// Wait leaves out APIServices, to which a post-install hook may be the one to give a certificate.
func (c *patientClient) Wait(resources kube.ResourceList, _ time.Duration) error {
	c.outcome.Objects, c.outcome.Found = objectsOf(resources), c.release.Found()
	if err := c.release.Applied(c.ctx, *c.outcome); err != nil {
		return err
	}
	awaited := slices.DeleteFunc(objectsOf(resources), func(object *unstructured.Unstructured) bool {
		return manifest.KeyOf(object).GroupKind == manifest.APIService || !c.release.Awaits(object) || !c.outcome.Changed && isPassing(object)
	})
	return cluster.Await(c.ctx, c.release.Addon, ready.Status(c.release.Client, awaited)...)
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
	c.hookFailed = err != nil
	// The hook's delete policy may remove it, and with it the way to its pods.
	if failure := new(cluster.Failure); errors.As(err, &failure) {
		failure.Events = c.release.Client.LastEvents(c.ctx, failure.Object)
	}
	return err
}

func (c *patientClient) WaitForDelete(resources kube.ResourceList, _ time.Duration) error {
	// Helm cleans up after a failed hook, and would report a failure of that in place of the hook's.
	if c.hookFailed {
		return nil
	}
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
