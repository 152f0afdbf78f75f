// Package ready decides when an object is usable.
package ready

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

const absent = cluster.NotYet("it does not exist")

// HasStatus reports whether objects of a kind can exist and still not be ready. A claim is left to
// the pod that mounts it, since it may stay unbound until there is one.
func HasStatus(kind schema.GroupKind) bool {
	return manifest.IsWorkload(kind) || kind == manifest.CRD || kind == manifest.APIService || !manifest.IsBuiltIn(kind.Group)
}

// Status returns the tasks that wait for the status of those objects that have one.
func Status(client *cluster.Client, objects []*unstructured.Unstructured) (tasks []cluster.Task) {
	for _, object := range objects {
		key := manifest.KeyOf(object)
		if !HasStatus(key.GroupKind) {
			continue
		}
		tasks = append(tasks, cluster.Task{Object: key, Goal: goal(key.GroupKind), Try: func(ctx context.Context) error {
			live, err := client.Get(ctx, object.GroupVersionKind(), key.Namespace, key.Name)
			switch {
			case apierrors.IsNotFound(err) && Expires(object):
				return completedBeforeExpiry(ctx, client, key)
			case apierrors.IsNotFound(err):
				return absent
			case err != nil:
				return err
			}
			return Judge(live)
		}})
	}
	return tasks
}

func goal(kind schema.GroupKind) string {
	switch {
	case kind == manifest.CRD:
		return "to be established"
	case kind == manifest.Job:
		return "to complete"
	case kind != manifest.Pod && manifest.IsWorkload(kind):
		return "to roll out"
	}
	return "to be ready"
}

// Judge returns nil if an object is ready, a cluster.NotYet if it may become so, and else why it will not.
func Judge(live *unstructured.Unstructured) error {
	switch manifest.KeyOf(live).GroupKind {
	case manifest.Job:
		return judgeJob(live)
	case manifest.Pod:
		return judgePod(live)
	case manifest.APIService:
		return hasCondition(live, "Available", "True")
	}
	result, err := status.Compute(withoutAwaitedUpdate(live))
	observed, dated := observedGeneration(live)
	switch {
	case err != nil && !manifest.IsBuiltIn(live.GroupVersionKind().Group):
		return nil // Its status follows no convention, so only a stated condition can speak for it.
	case err != nil:
		return err
	case result.Status == status.CurrentStatus:
		return nil
	case result.Status == status.FailedStatus && dated && observed < live.GetGeneration():
		return cluster.NotYet("its status dates from before its last change: " + reason(live, result))
	// A Deployment past its own progress deadline still rolls out when the cause is mended.
	case result.Status == status.FailedStatus && live.GetKind() != "Deployment":
		return errors.New(reason(live, result))
	}
	return cluster.NotYet(reason(live, result))
}

// withoutAwaitedUpdate counts as updated the pods of a DaemonSet with OnDelete, which nothing would replace.
func withoutAwaitedUpdate(live *unstructured.Unstructured) *unstructured.Unstructured {
	if live.GetKind() != "DaemonSet" || manifest.Text(live.Object, "spec", "updateStrategy", "type") != "OnDelete" {
		return live
	}
	live = live.DeepCopy()
	if counts, found := live.Object["status"].(map[string]any); found {
		counts["updatedNumberScheduled"] = counts["currentNumberScheduled"]
	}
	return live
}

// reason mends kstatus', which is a condition's message even where that is empty.
func reason(live *unstructured.Unstructured, result *status.Result) string {
	if strings.TrimSpace(result.Message) != "" {
		return result.Message
	}
	for _, telling := range [][2]string{{"Stalled", "True"}, {"Reconciling", "True"}, {"Ready", "False"}, {"Ready", "Unknown"}} {
		if found := condition(live, telling[0]); manifest.Text(found, "status") == telling[1] {
			return describe(found)
		}
	}
	return "its status is " + result.Status.String()
}

// judgeJob differs from kstatus, for which a Job is current as soon as it runs.
func judgeJob(job *unstructured.Unstructured) error {
	if failed := condition(job, "Failed"); manifest.Text(failed, "status") == "True" {
		return fmt.Errorf("%s: mend the cause, and delete the Job to have it run again", cmp.Or(explain(failed), "it has failed"))
	}
	if hasCondition(job, "Complete", "True") == nil {
		return nil
	}
	if manifest.Field(job.Object, "spec", "suspend") == true {
		return cluster.NotYet("it is suspended")
	}
	count := func(name string) int { return status.GetIntField(job.Object, ".status."+name, 0) }
	return cluster.NotYetf("its pods are %d active, %d succeeded and %d failed", count("active"), count("succeeded"), count("failed"))
}

// judgePod differs from kstatus, for which a pod that cannot be scheduled yet has failed.
func judgePod(pod *unstructured.Unstructured) error {
	if manifest.Text(pod.Object, "status", "phase") != "Running" {
		return Finished(pod)
	}
	return hasCondition(pod, "Ready", "True")
}

// Finished judges a pod that is meant to run to its end.
func Finished(pod *unstructured.Unstructured) error {
	switch phase := manifest.Text(pod.Object, "status", "phase"); phase {
	case "Succeeded":
		return nil
	case "Failed":
		return errors.New(strings.TrimSpace("its phase is Failed " + manifest.Text(pod.Object, "status", "message")))
	default:
		return cluster.NotYet("its phase is " + cmp.Or(phase, "not set"))
	}
}

// Expires reports whether an object is a Job that is deleted some time after it ends.
func Expires(object *unstructured.Unstructured) bool {
	return manifest.KeyOf(object).GroupKind == manifest.Job && manifest.Field(object.Object, "spec", "ttlSecondsAfterFinished") != nil
}

// completedBeforeExpiry asks the events how a Job ended that was deleted between two looks.
func completedBeforeExpiry(ctx context.Context, client *cluster.Client, job manifest.Key) error {
	events, err := client.CoreV1().Events(job.Namespace).List(ctx,
		metav1.ListOptions{FieldSelector: "involvedObject.kind=Job,involvedObject.name=" + job.Name})
	if err != nil {
		return err
	}
	// An event's name ends in its time, so the last is the latest.
	if n := len(events.Items); n > 0 {
		switch last := events.Items[n-1]; last.Reason {
		case "Completed":
			return nil
		case "BackoffLimitExceeded", "DeadlineExceeded", "PodFailurePolicy":
			return errors.New(cmp.Or(last.Message, last.Reason))
		}
	}
	return cluster.NotYet("it is gone, and no event says how it ended")
}
