// Package kube asks the API server about one node, within what kubelet's credential allows.
package kube

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/host/boot"
	"slipway/internal/host/retry"
)

// Cluster is the API server as a node's lifecycle needs it. Client is the real one, and documents each method.
type Cluster interface {
	NodeName() string
	Lookup(ctx context.Context, name string) (Lookup, error)
	UpdateNode(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error)
	UpdateNodeStatus(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error)
	DeleteNode(ctx context.Context, node *corev1.Node) error
	FollowNode(ctx context.Context, pace Pace) <-chan Update[*corev1.Node]
	SomeNodes(ctx context.Context) (*corev1.NodeList, error)
	EachNode(ctx context.Context, visit func(*corev1.Node)) error

	Pods(ctx context.Context) ([]corev1.Pod, error)
	FollowPods(ctx context.Context, pace Pace) <-chan Update[*corev1.Pod]
	Evict(ctx context.Context, pod *corev1.Pod) error
	TryEviction(ctx context.Context, pod *corev1.Pod) error
	DeletePod(ctx context.Context, pod *corev1.Pod) error
	ClaimedVolume(ctx context.Context, namespace, name string) (*corev1.PersistentVolume, error)
	Attachment(ctx context.Context, name string) (*storagev1.VolumeAttachment, error)

	ConfigMap(ctx context.Context, namespace, name string) (*corev1.ConfigMap, error)
	UpdateConfigMap(ctx context.Context, object *corev1.ConfigMap) error

	Server() string
	Version(ctx context.Context) (string, error)
	Serving(ctx context.Context) bool
	LastContact() time.Time
	ServerTime() time.Time
	KeepFresh() (release func())
}

// ErrNoNode means that the API server has no Node of our name.
var ErrNoNode = errors.New("check --node, and that kubelet has registered")

// Node returns the Node, or an error that is ErrNoNode.
func Node(ctx context.Context, cluster Cluster) (*corev1.Node, error) {
	found, err := cluster.Lookup(ctx, cluster.NodeName())
	if err == nil && found.Node == nil {
		err = fmt.Errorf("the cluster has no Node %s: %w", cluster.NodeName(), ErrNoNode)
	}
	return found.Node, err
}

// ReadyIn reports whether kubelet has found the node Ready in the given boot, not in an earlier one.
func ReadyIn(node *corev1.Node, current boot.Boot) bool {
	if reported := node.Status.NodeInfo.BootID; reported != "" && reported != current.Kernel {
		return false
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			// A soft-reboot keeps the boot ID. Both times are by this machine's clock.
			return condition.Status == corev1.ConditionTrue && !condition.LastHeartbeatTime.Time.Before(current.SoftRebooted)
		}
	}
	return false
}

// AddressOf returns the IP address that kubelet gives a Node's host-network pods. It can be empty.
func AddressOf(node *corev1.Node) string {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if address.Type == kind {
				return address.Address
			}
		}
	}
	return ""
}

// IsRefusal reports whether the API server rejected the credential or what it asked for.
func IsRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) }

// Confirm makes a request, and marks a 403 as permanent only if an API server that is ready repeats it.
// One that is starting refuses everyone until it has read its RBAC.
func Confirm(ctx context.Context, cluster Cluster, request func() error) error {
	err := request()
	if !apierrors.IsForbidden(err) || retry.IsPermanent(err) || !cluster.Serving(ctx) {
		return err
	}
	if err = request(); apierrors.IsForbidden(err) {
		return retry.Permanent(err)
	}
	return err
}
