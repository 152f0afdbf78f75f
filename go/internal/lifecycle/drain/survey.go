package drain

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Survey is what dry runs say of the node's pods. They cannot show that a budget lets only some of its pods go,
// nor that a refusal would end with the cordon, a real eviction or the other pods' going.
type Survey struct {
	Pods     []corev1.Pod
	rules    Rules
	time     time.Time
	refusals map[types.UID]refusal
}

type refusal struct{ budget, reason string }

// Ask makes a survey, which changes nothing.
func Ask(ctx context.Context, client kube.Cluster, rules Rules) (*Survey, error) {
	pods, err := client.Pods(ctx)
	if err != nil {
		return nil, err
	}
	s := &Survey{Pods: pods, rules: rules, time: client.ServerTime(), refusals: map[types.UID]refusal{}}
	answers := make([]error, len(pods))
	var requests errgroup.Group
	requests.SetLimit(maxInFlight)
	for i := range pods {
		if pod := &pods[i]; s.goes(pod) && pod.DeletionTimestamp == nil {
			requests.Go(func() error {
				answers[i] = client.TryEviction(ctx, pod)
				return nil
			})
		}
	}
	_ = requests.Wait() // Each has its own answer.

	var doubtful bool
	for i, err := range answers {
		if budget, reason, ok := budgetRefusal(&pods[i], err); ok {
			s.refusals[pods[i].UID] = refusal{budget, reason}
		} else if err != nil {
			s.refusals[pods[i].UID], doubtful = refusal{reason: otherRefusal(err)}, true
		}
	}
	// A pod that has gone meanwhile is refused too, and a webhook can answer with any code. Only a list can tell.
	if doubtful {
		if s.Pods, err = client.Pods(ctx); err != nil {
			return nil, err
		}
	}
	return s, context.Cause(ctx)
}

// goes reports whether a drain would wait for a pod.
func (s *Survey) goes(pod *corev1.Pod) bool {
	return s.rules.Describe(pod).Stays == "" && !over(pod) && !s.rules.isStuck(pod, s.time)
}

// Blockers returns the pods that were refused. Storage, whose budget may well open in its turn, is apart.
func (s *Survey) Blockers() (users, storage []state.Blocker) {
	for i := range s.Pods {
		pod := &s.Pods[i]
		switch refused, is := s.refusals[pod.UID]; {
		case is && s.rules.Tier(pod) == Storage:
			storage = append(storage, asBlocker(pod, refused.budget))
		case is:
			users = append(users, asBlocker(pod, refused.budget))
		}
	}
	return users, storage
}

// Refuses reports whether a pod was refused for a cause.
func (s *Survey) Refuses(cause string) bool {
	users, storage := s.Blockers()
	return slices.ContainsFunc(append(users, storage...), func(blocker state.Blocker) bool { return blocker.Cause == cause })
}

// Remains reports whether what blocked an earlier drain can still be expected to.
func (s *Survey) Remains(blocker state.Blocker) bool {
	if blocker.Foreseen {
		return s.Refuses(blocker.Cause)
	}
	return slices.ContainsFunc(s.Pods, func(pod corev1.Pod) bool { return s.goes(&pod) && Includes(blocker, &pod) })
}
