package surge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kuberetry "k8s.io/client-go/util/retry"

	"slipway/internal/host/printable"
	"slipway/internal/host/retry"
)

const (
	lookInterval = 200 * time.Millisecond
	// handOverPatience is how long the ReplicaSet's controller gets to end the old pod.
	handOverPatience = 30 * time.Second
)

func (s Surger) move(ctx context.Context, c Candidate, leaving []string) (err error) {
	jobs, pods := s.Client.BatchV1().Jobs(c.pod.Namespace), s.Client.CoreV1().Pods(c.pod.Namespace)
	keeper, err := jobs.Create(ctx, s.keeperOf(c), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	var second *corev1.Pod
	defer func() { // If this fails, the keeper's deadline does the same.
		tidying := context.WithoutCancel(ctx)
		if second != nil {
			_ = pods.Delete(tidying, second.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &second.UID}})
		}
		_ = jobs.Delete(tidying, keeper.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	}()
	created, err := pods.Create(ctx, secondOf(c, keeper, leaving), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	second = created
	slog.Info(fmt.Sprintf("Starting pod %s of Deployment %s, to take over from the one on Node %s", second.Name, c.Deployment, c.Node))
	if err := s.awaitReady(ctx, second, c.minReady); err != nil {
		return err
	}
	second = nil // From here on it is the ReplicaSet's, or else goes with its keeper.
	return s.handOver(context.WithoutCancel(ctx), c, created.Name)
}

// keeperOf returns a Job that runs nothing, and that the cluster deletes after a time. It owns the second pod until the
// ReplicaSet does, so that none is left behind if this process dies.
func (s Surger) keeperOf(c Candidate) *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "slipway-surge-"},
		Spec: batchv1.JobSpec{
			Parallelism: new(int32(0)), TTLSecondsAfterFinished: new(int32(0)),
			ActiveDeadlineSeconds: new(int64((s.Timeout + c.minReady + handOverPatience).Seconds())),
			Template:              corev1.PodTemplateSpec{Spec: neverRestarting(c.replicaSet.Spec.Template.Spec)},
		},
	}
}

// neverRestarting makes a Job's template of a Deployment's, which the namespace's admission rules are known to pass.
func neverRestarting(spec corev1.PodSpec) corev1.PodSpec {
	spec.RestartPolicy = corev1.RestartPolicyNever
	return spec
}

func secondOf(c Candidate, keeper *batchv1.Job, leaving []string) *corev1.Pod {
	template := c.replicaSet.Spec.Template.DeepCopy()
	delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	pod := &corev1.Pod{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		GenerateName: c.replicaSet.Name + "-", Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "batch/v1", Kind: "Job", Name: keeper.Name, UID: keeper.UID}},
	}}

	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	nodes := cmp.Or(affinity.NodeAffinity, &corev1.NodeAffinity{})
	required := cmp.Or(nodes.RequiredDuringSchedulingIgnoredDuringExecution, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
	for i := range required.NodeSelectorTerms {
		term := &required.NodeSelectorTerms[i]
		for _, name := range leaving { // A requirement on a field takes only one value.
			term.MatchFields = append(term.MatchFields, corev1.NodeSelectorRequirement{
				Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpNotIn, Values: []string{name},
			})
		}
	}
	nodes.RequiredDuringSchedulingIgnoredDuringExecution, affinity.NodeAffinity, pod.Spec.Affinity = required, nodes, affinity
	return pod
}

func (s Surger) awaitReady(ctx context.Context, pod *corev1.Pod, minReady time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout+minReady)
	defer cancel()
	var since time.Time
	return retry.Do(ctx, retry.Backoff(lookInterval, lookInterval), func(ctx context.Context) error {
		now, err := s.Client.CoreV1().Pods(pod.Namespace).Get(ctx, pod.Name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return retry.Permanent(errors.New("someone deleted it"))
		case err != nil:
			return err
		case !isReady(now):
			since = time.Time{}
		case time.Since(cmp.Or(since, time.Now())) >= minReady:
			return nil
		case since.IsZero():
			since = time.Now()
		}
		return fmt.Errorf("it was not ready within %s (%s)", s.Timeout, printable.Line(troubleOf(now)))
	})
}

func troubleOf(pod *corev1.Pod) string {
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			return container.Name + ": " + waiting.Reason
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Status != corev1.ConditionTrue && condition.Message != "" {
			return condition.Message
		}
	}
	return "it is " + string(pod.Status.Phase)
}

// handOver gives the second pod to the ReplicaSet, which ends the pod that costs least to delete.
func (s Surger) handOver(ctx context.Context, c Candidate, second string) error {
	pods := s.Client.CoreV1().Pods(c.pod.Namespace)
	cheapest := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, corev1.PodDeletionCost, strconv.Itoa(math.MinInt32+1))
	if _, err := pods.Patch(ctx, c.pod.Name, types.MergePatchType, cheapest, metav1.PatchOptions{}); apierrors.IsNotFound(err) {
		return errors.New("its pod went meanwhile")
	} else if err != nil {
		return err
	}
	err := kuberetry.RetryOnConflict(kuberetry.DefaultBackoff, func() error {
		pod, err := pods.Get(ctx, second, metav1.GetOptions{})
		if err != nil {
			return err
		}
		const hash = appsv1.DefaultDeploymentUniqueLabelKey
		metav1.SetMetaDataLabel(&pod.ObjectMeta, hash, c.replicaSet.Spec.Template.Labels[hash])
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.GetControllerOf(c.pod)}
		pod.OwnerReferences[0].BlockOwnerDeletion = nil // Setting that takes a right of its own.
		_, err = pods.Update(ctx, pod, metav1.UpdateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	// If the ReplicaSet ends a pod that is not ready instead, the drain evicts the old one.
	limited, cancel := context.WithTimeout(ctx, handOverPatience)
	defer cancel()
	return retry.Do(limited, retry.Backoff(lookInterval/4, lookInterval), func(ctx context.Context) error {
		siblings, err := pods.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(c.replicaSet.Spec.Selector)})
		if err != nil {
			return err
		}
		active := slices.DeleteFunc(siblings.Items, func(pod corev1.Pod) bool {
			return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		})
		replicaSet, err := s.Client.AppsV1().ReplicaSets(c.pod.Namespace).Get(ctx, c.replicaSet.Name, metav1.GetOptions{})
		if err == nil && len(active) > int(*replicaSet.Spec.Replicas) {
			err = errors.New("its ReplicaSet does not end the old pod")
		}
		return err
	})
}
