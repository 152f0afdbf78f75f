package hardware

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"slipway/internal/kube"
)

// lookUpNode returns no Node and no error where there is no credential to ask with.
func (c Config) lookUpNode(ctx context.Context) (*kube.Client, *corev1.Node, error) {
	if c.Kubelet.Kubeconfig == "" {
		return nil, nil, nil
	}
	client, err := kube.Load(c.Kubelet.Kubeconfig, c.Kubelet.Node)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	found, err := client.Lookup(ctx, client.NodeName())
	return client, found.Node, err
}

// checkPods refuses a change after which the node's pods would not fit. A restarted kubelet admits
// them afresh, and kills those that it has no room for.
func (p *plan) checkPods(ctx context.Context) {
	client, node, err := p.config.lookUpNode(ctx)
	var pods []corev1.Pod
	if node != nil {
		pods, err = client.Pods(ctx)
	}
	if err != nil {
		p.add(Refused, "run `slipway prepare` once the API server answers", "cannot tell whether the node's pods fit the new hugepages (%v)", err)
	}
	if err != nil || node == nil {
		return
	}

	// The Node may not show the last change yet, so only its ordinary memory and hugepages together count.
	room := map[corev1.ResourceName]int64{corev1.ResourceMemory: node.Status.Allocatable.Memory().Value()}
	for _, size := range p.pageSizes() {
		name := corev1.ResourceName(corev1.ResourceHugePagesPrefix + pageName(size))
		shown, wanted := node.Status.Capacity[name], int64(p.pages(pool{size, anyNode}))*size+p.growth[size]
		room[name] = wanted
		room[corev1.ResourceMemory] += shown.Value() - wanted
	}
	for _, name := range slices.Sorted(maps.Keys(room)) {
		var requested int64
		for _, pod := range pods {
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				request := resource.PodRequests(&pod, resource.PodResourcesOptions{})[name]
				requested += request.Value()
			}
		}
		if left := max(0, room[name]); requested > left {
			p.add(Refused, "drain the node, and run `slipway prepare`",
				"the node's pods request %s of %s, but only %s would be left", mebibytes(requested), name, mebibytes(left))
		}
	}
}
