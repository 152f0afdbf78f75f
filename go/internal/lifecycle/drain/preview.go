package drain

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Preview says what a drain would do with each pod, in their order, and what would block it now. It
// asks for each eviction as a dry run, so it cannot see that a budget lets only some of its pods go.
func Preview(ctx context.Context, client kube.Cluster, rules Rules) ([]state.Pod, error) {
	objects, err := client.Pods(ctx)
	if err != nil {
		return nil, err
	}
	pods, tiers := make([]state.Pod, len(objects)), map[string]Tier{}
	var requests sync.WaitGroup
	slots := make(chan struct{}, maxInFlight)
	for i := range objects {
		object := &objects[i]
		pods[i] = rules.Describe(object)
		if tiers[pods[i].Name] = rules.Tier(object); pods[i].Stays != "" {
			tiers[pods[i].Name] = Last + 1
			continue
		}
		slots <- struct{}{}
		requests.Go(func() {
			defer func() { <-slots }()
			err := client.TryEviction(ctx, object)
			if _, blocker, ok := budgetRefusal(object, err); ok {
				pods[i].Blocker = blocker
			} else if err != nil && !kube.IsGone(err) {
				pods[i].Blocker = refusalPrefix + err.Error()
			}
		})
	}
	requests.Wait()
	slices.SortFunc(pods, func(a, b state.Pod) int {
		return cmp.Or(cmp.Compare(tiers[a.Name], tiers[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	return pods, context.Cause(ctx)
}
