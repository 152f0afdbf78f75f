package cleanup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/cri"
)

// AskSidecars returns the sidecars of each pod with several containers, by the UID that the runtime knows it by.
// It returns nil if the API server does not tell soon.
func AskSidecars(ctx context.Context, cluster kube.Cluster) map[types.UID][]string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	pods, err := cluster.Pods(ctx)
	if err != nil {
		return nil
	}
	sidecars := map[types.UID][]string{}
	for i := range pods {
		pod := &pods[i]
		if names := kube.Sidecars(pod); len(names)+len(pod.Spec.Containers) > 1 {
			sidecars[runtimeUID(pod)] = names
		}
	}
	return sidecars
}

// runtimeUID is the UID that the runtime knows a pod by. A static pod's is not that of its mirror.
func runtimeUID(pod *corev1.Pod) types.UID {
	return cmp.Or(types.UID(pod.Annotations[corev1.MirrorPodAnnotationKey]), pod.UID)
}

// findManners gives the jobs what the daemon has recorded, and what the API server adds if it has just answered.
func (o Options) findManners(ctx context.Context, jobs []job, answered bool) {
	stored, _ := o.Store.Load() // That has been reported.
	record := cmp.Or(stored.Node, &state.Node{})
	sidecars := map[types.UID][]string{}
	maps.Copy(sidecars, record.Sidecars)
	unknown := func(j job) bool { return j.Containers() > 1 && sidecars[j.UID] == nil }
	if answered && slices.ContainsFunc(jobs, unknown) {
		maps.Copy(sidecars, AskSidecars(ctx, o.Cluster))
	}
	for i := range jobs {
		jobs[i].manner = cri.Manner{Sidecars: sidecars[jobs[i].UID], NodeAddress: record.Address}
	}
}
