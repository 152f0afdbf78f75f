package kube

import (
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pods lists the pods that are bound to the node.
func (c *Client) Pods(ctx context.Context) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := c.request(http.MethodGet).Resource("pods").Param("fieldSelector", "spec.nodeName="+c.Name).Do(ctx).Into(&list)
	return list.Items, err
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
	request := c.request(http.MethodPost).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	// Admission webhooks see only the parameter, and the API server wants the two to agree.
	if eviction.DeleteOptions.DryRun = dryRun; dryRun != nil {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	return request.Body(eviction).Do(ctx).Error()
}

// DeletePod deletes this very pod whatever its budget says. A grace period of 0 would drop it from the
// API server while it still runs, so it gets at least a second.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	options.GracePeriodSeconds = new(max(GraceSeconds(pod), 1))
	return c.request(http.MethodDelete).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).Body(options).Do(ctx).Error()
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
	var claim corev1.PersistentVolumeClaim
	err := c.request(http.MethodGet).Namespace(namespace).Resource("persistentvolumeclaims").Name(name).Do(ctx).Into(&claim)
	if err != nil || claim.Spec.VolumeName == "" {
		return nil, err
	}
	var volume corev1.PersistentVolume
	return &volume, c.request(http.MethodGet).Resource("persistentvolumes").Name(claim.Spec.VolumeName).Do(ctx).Into(&volume)
}

// IsGone reports whether an object that a pod named does not exist. kubelet's credential is refused
// what it has no use for, so a refusal counts.
func IsGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }
