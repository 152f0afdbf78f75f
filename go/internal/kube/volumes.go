package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagev1client "k8s.io/client-go/kubernetes/typed/storage/v1"
)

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

// Attachment returns a VolumeAttachment. kubelet's credential may get its own node's by name, and list none.
func (c *Client) Attachment(ctx context.Context, name string) (*storagev1.VolumeAttachment, error) {
	return ask(ctx, c, func(ctx context.Context, api *connection) (*storagev1.VolumeAttachment, error) {
		client, err := storagev1client.NewForConfigAndClient(api.config, api.http)
		if err != nil {
			return nil, err
		}
		return storagev1client.New(singleAttempt{client.RESTClient()}).VolumeAttachments().Get(ctx, name, metav1.GetOptions{})
	})
}

// IsGone reports whether a claim, a volume or an attachment does not exist. kubelet's credential is refused
// what it has no use for, so a refusal counts.
func IsGone(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }
