package surge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"slipway/internal/fleet/member"
)

// whyOnlyOnce says why a Deployment cannot run a second pod on another node.
func (s Surger) whyOnlyOnce(ctx context.Context, deployment *appsv1.Deployment, pod *corev1.Pod, template *corev1.PodTemplateSpec, leaving []string) (string, error) {
	strategy := deployment.Spec.Strategy
	switch {
	case strategy.Type == appsv1.RecreateDeploymentStrategyType:
		return "its strategy is Recreate", nil
	case strategy.RollingUpdate != nil && slices.Contains([]string{"0", "0%"}, strategy.RollingUpdate.MaxSurge.String()):
		return "its maxSurge is 0", nil
	case template.Spec.NodeName != "":
		return "it names its node", nil
	}
	for _, volume := range pod.Spec.Volumes {
		if isShareable(volume.VolumeSource) {
			continue
		} else if volume.PersistentVolumeClaim == nil {
			return fmt.Sprintf("its volume %s may be a disk for one writer", volume.Name), nil
		}
		claim, err := s.Client.CoreV1().PersistentVolumeClaims(pod.Namespace).Get(ctx, volume.PersistentVolumeClaim.ClaimName, metav1.GetOptions{})
		if err != nil {
			return "", err
		}
		if modes := claim.Spec.AccessModes; !slices.Contains(modes, corev1.ReadWriteMany) && !slices.Equal(modes, []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}) {
			return fmt.Sprintf("its volume %s is %s", claim.Name, modes[0]), nil
		}
	}
	if fits, err := s.hasAnotherNode(ctx, template, leaving); err != nil || fits {
		return "", err
	}
	return "no other node may run it", nil
}

// isShareable reports whether a volume without a claim is each pod's or node's own, or is made for several writers.
func isShareable(v corev1.VolumeSource) bool {
	own := v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil ||
		v.EmptyDir != nil || v.Ephemeral != nil || v.CSI != nil || v.HostPath != nil
	return own || v.NFS != nil || v.AzureFile != nil
}

var errFound = errors.New("found")

func (s Surger) hasAnotherNode(ctx context.Context, template *corev1.PodTemplateSpec, leaving []string) (bool, error) {
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: template.Spec})
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(template.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(klog.Background(), &taint, false)
		})
	}
	nodes := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.Client.CoreV1().Nodes().List(ctx, options)
	})
	nodes.PageSize, nodes.PageBufferSize = 50, 0
	err := nodes.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		node := object.(*corev1.Node)
		matches, _ := affinity.Match(node) // One that cannot be parsed matches nothing.
		if matches && member.Of(node).IsReady() && !node.Spec.Unschedulable && !slices.Contains(leaving, node.Name) && !slices.ContainsFunc(node.Spec.Taints, repels) {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
