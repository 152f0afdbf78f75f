package kube

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Pods lists the pods that are bound to the node.
func (c *Client) Pods(ctx context.Context) ([]corev1.Pod, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) ([]corev1.Pod, error) {
		list, err := api.core.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + c.node})
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	})
}

// Evict asks for the eviction of this very pod, not of a later one with its name.
func (c *Client) Evict(ctx context.Context, pod *corev1.Pod) error { return c.evict(ctx, pod, nil) }

// TryEviction returns the answer that Evict would get, and changes nothing.
func (c *Client) TryEviction(ctx context.Context, pod *corev1.Pod) error {
	return c.evict(ctx, pod, []string{metav1.DryRunAll})
}

func (c *Client) evict(ctx context.Context, pod *corev1.Pod, dryRun []string) error {
	eviction := &policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: "policy/v1", Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	}
	eviction.DeleteOptions.DryRun = dryRun
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		if dryRun == nil {
			return api.core.Pods(pod.Namespace).EvictV1(ctx, eviction)
		}
		// Admission webhooks see only the parameter, which EvictV1 does not send.
		return api.core.RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
			Param("dryRun", metav1.DryRunAll).Body(eviction).Do(ctx).Error()
	})
}

// DeletePod deletes this very pod whatever its budget says. A grace period of 0 would drop it from the
// API server while it still runs, so it gets at least a second.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	_ = c.markDisrupted(ctx, pod) // The pod must go with or without it.
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(max(GraceSeconds(pod), 1))
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		return api.core.Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	})
}

// markDisrupted gives a pod the condition that an eviction would, by which a Job tells that the pod did not fail.
func (c *Client) markDisrupted(ctx context.Context, pod *corev1.Pod) error {
	const patience = time.Second
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"uid": pod.UID},
		"status": map[string]any{"conditions": []corev1.PodCondition{{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(c.ServerTime()),
			Reason: "DeletionBySlipway", Message: "The node is going down, and cannot wait for an eviction",
		}}},
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		options := metav1.PatchOptions{FieldManager: Manager}
		_, err := api.core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, options, "status")
		return err
	})
}

// GraceSeconds returns a pod's termination grace period.
func GraceSeconds(pod *corev1.Pod) int64 {
	if seconds := pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
		return *seconds
	}
	return corev1.DefaultTerminationGracePeriodSeconds
}

// Sidecars returns the names of the init containers that run for as long as their pod, in their order.
func Sidecars(pod *corev1.Pod) []string {
	names := []string{}
	for _, container := range pod.Spec.InitContainers {
		if policy := container.RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			names = append(names, container.Name)
		}
	}
	return names
}
