package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(max(GraceSeconds(pod), 1))
	return c.tell(ctx, func(ctx context.Context, api *connection) error {
		return api.core.Pods(pod.Namespace).Delete(ctx, pod.Name, *options)
	})
}

// GraceSeconds returns a pod's termination grace period.
func GraceSeconds(pod *corev1.Pod) int64 {
	if seconds := pod.Spec.TerminationGracePeriodSeconds; seconds != nil {
		return *seconds
	}
	return corev1.DefaultTerminationGracePeriodSeconds
}

// ClaimedVolume returns the volume behind a claim of one of the node's pods, or nil if it is unbound.
func (c *Client) ClaimedVolume(ctx context.Context, namespace, name string) (*corev1.PersistentVolume, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) (*corev1.PersistentVolume, error) {
		claim, err := api.core.PersistentVolumeClaims(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil || claim.Spec.VolumeName == "" {
			return nil, err
		}
		return api.core.PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	})
}

// IsGone reports whether an object that a pod named does not exist. kubelet's credential is refused
// what it has no use for, so a refusal counts.
func IsGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }
