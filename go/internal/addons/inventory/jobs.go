package inventory

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/ready"
)

// completedJobs has the digest of each completed Job that has a time to live. Without it, every run
// after the Job's deletion would run it again.
var completedJobs = manifest.Key{GroupKind: manifest.ConfigMap, Namespace: "kube-system", Name: "slipway-addons-jobs"}

func jobEntry(job *unstructured.Unstructured) (name, digest string) {
	return job.GetNamespace() + "." + job.GetName(), manifest.Digest(job)
}

// WithoutExpiredJobs returns a copy of the list without the Jobs that are recorded as they are now.
func WithoutExpiredJobs(ctx context.Context, client *cluster.Client, addon string, objects []*manifest.Object) ([]*manifest.Object, error) {
	objects = slices.Clone(objects)
	if !slices.ContainsFunc(manifest.Contents(objects), ready.Expires) {
		return objects, nil
	}
	err := cluster.Await(ctx, addon, cluster.Task{Object: completedJobs, Goal: "to be read", Try: func(ctx context.Context) error {
		record, err := client.CoreV1().ConfigMaps(completedJobs.Namespace).Get(ctx, completedJobs.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		objects = slices.DeleteFunc(objects, func(object *manifest.Object) bool {
			name, digest := jobEntry(object.Unstructured)
			return ready.Expires(object.Unstructured) && record.Data[name] == digest
		})
		return nil
	}})
	return objects, err
}

// RecordJobs returns the tasks that record those of some completed objects that will be deleted.
func RecordJobs(client *cluster.Client, completed []*unstructured.Unstructured) (tasks []cluster.Task) {
	for _, job := range completed {
		if !ready.Expires(job) {
			continue
		}
		name, digest := jobEntry(job)
		entry := applycorev1.ConfigMap(completedJobs.Name, completedJobs.Namespace).WithData(map[string]string{name: digest})
		tasks = append(tasks, cluster.Task{Object: completedJobs, Goal: "to be written", Try: func(ctx context.Context) error {
			// With a manager for each entry, one apply leaves the others alone.
			_, err := client.CoreV1().ConfigMaps(completedJobs.Namespace).Apply(ctx, entry, metav1.ApplyOptions{FieldManager: name, Force: true})
			return err
		}})
	}
	return tasks
}
