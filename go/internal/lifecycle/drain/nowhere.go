package drain

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube"
)

// InPlaceRemedy is for pods that have no other node to go to.
const InPlaceRemedy = "have a reboot stop pods in place, with scuttle.stopInPlace, --stop-all-in-place or --stop-in-place SELECTOR"

// Company says whether the cluster has another node for pods.
type Company int

// The answers. kubelet's credential alone gets none.
const (
	Unknown Company = iota
	Alone
	Accompanied
)

// CompanyOf asks whether there is another Node that is not cordoned, and has no taint but those of this one.
func CompanyOf(ctx context.Context, client kube.Cluster) Company {
	nodes, err := client.SomeNodes(ctx)
	if err != nil {
		return Unknown
	}
	var tolerated []corev1.Taint
	if i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Name == client.NodeName() }); i >= 0 {
		tolerated = nodes.Items[i].Spec.Taints
	}
	repels := func(taint corev1.Taint) bool {
		return taint.Effect != corev1.TaintEffectPreferNoSchedule && !slices.ContainsFunc(tolerated, func(own corev1.Taint) bool { return own.MatchTaint(&taint) })
	}
	takesPods := func(node corev1.Node) bool {
		return node.Name != client.NodeName() && !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, repels)
	}
	if nodes.Continue != "" || slices.ContainsFunc(nodes.Items, takesPods) {
		return Accompanied
	}
	return Alone
}

// inPlaceAdvice says that stopping a blocked pod in place would help, if it would or might.
func inPlaceAdvice(ctx context.Context, client kube.Cluster, company Company, pod *corev1.Pod) string {
	switch {
	case company == Alone:
		return "no other node takes pods, so " + InPlaceRemedy
	case isPinned(ctx, client, pod):
		return "pod " + nameOf(pod) + " can run only here, so " + InPlaceRemedy
	case company == Unknown:
		return "if no other node takes pods, " + InPlaceRemedy
	}
	return ""
}

// isPinned reports whether a pod names its node, or has a volume on that node's own disks.
func isPinned(ctx context.Context, client kube.Cluster, pod *corev1.Pod) bool {
	return pod.Spec.NodeSelector[corev1.LabelHostname] != "" || slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.PersistentVolumeClaim == nil {
			return false
		}
		bound, err := client.ClaimedVolume(ctx, pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		return err == nil && bound != nil && bound.Spec.NodeAffinity != nil && (bound.Spec.Local != nil || bound.Spec.HostPath != nil)
	})
}

// InPlaceAdvice is for a drain that these pods have blocked. It can be empty.
func InPlaceAdvice(ctx context.Context, client kube.Cluster, blocked []string) string {
	pods, _ := client.Pods(ctx) // Without them there is no advice.
	company := CompanyOf(ctx, client)
	for i := range pods {
		if slices.Contains(blocked, nameOf(&pods[i])) {
			if advice := inPlaceAdvice(ctx, client, company, &pods[i]); advice != "" {
				return advice
			}
		}
	}
	return ""
}
