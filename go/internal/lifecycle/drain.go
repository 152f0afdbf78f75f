package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// deleteReserve is the most that the drain leaves of the time for deleting the Node.
const deleteReserve = 2 * time.Second

var errCordonedAgain = errors.New("the Node has been cordoned again")

// evict empties the node. A drain counts only if the Node was cordoned throughout, so others are repeated.
func (r *run) evict(ctx context.Context) error {
	if r.sequence.backsOff {
		if err := r.ask(ctx); err != nil {
			return err
		}
	}
	earlier := r.record.Pods
	for pods := earlier; ; pods = drain.Reconsider(r.progress.Pods) {
		r.stuckErr = nil
		err := r.drain(ctx, pods)
		switch {
		case errors.Is(err, errCordonedAgain):
		case errors.Is(err, drain.ErrStuck) && r.sequence.endsInBoot:
			slog.Warn("Going on, although " + err.Error())
			return nil
		case errors.Is(err, drain.ErrStuck) && r.request.Forced:
			r.stuckErr = err
			return nil
		case err != nil:
			return err
		case r.uncordoned:
			if err := r.retry(ctx, r.left(), "cordoning the Node", r.tryCordon); err != nil {
				return err
			}
		default:
			if !slices.Equal(earlier, r.progress.Pods) {
				r.Notifier.Notify(notify.Event{Reason: "Drained", Message: fmt.Sprintf("Drained Node %s: %s", r.name(), Tally(r.progress.Pods))})
			}
			return nil
		}
		r.uncordoned = false
	}
}

func (r *run) drain(ctx context.Context, earlier []state.Pod) error {
	var cordoning sync.WaitGroup
	defer cordoning.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cordonBeside := sync.OnceFunc(func() {
		cordoning.Go(func() {
			if retry.Do(ctx, retry.Backoff(10*time.Millisecond, 2*time.Second), r.tryCordon) == nil {
				cancel(errCordonedAgain)
			}
		})
	})
	if r.uncordoned {
		cordonBeside()
	}
	return drain.Run(ctx, standingOnly{r.Cluster, r}, drain.Options{
		Rules: r.rules(), Clock: r.Store.Clock, Began: r.evictingSince(), Deadline: r.request.Deadline - r.reserve(),
		Force: r.request.Forced, Hurry: r.request.Hurry, Earlier: earlier, First: r.first(), Volumes: r.seeVolumes, Report: r.report,
		// After an uncordon, evicted pods could come straight back.
		Guard: func(node *corev1.Node) error {
			if r.uncordoned = node != nil && !node.Spec.Unschedulable; !r.uncordoned {
				return nil
			}
			if !r.request.Forced {
				return r.yield()
			}
			cordonBeside()
			return nil
		},
	})
}

// rules lets pods stop in place only on a machine that is to return. A shutdown spares what a reboot has spared.
func (r *run) rules() drain.Rules {
	if r.sequence.movesAll || r.request.Ends {
		return r.Rules.ForGood()
	}
	rules := r.Rules
	if view, _ := r.Store.View(); r.request.Trigger == state.Shutdown { // The supervisor reports one that cannot be read.
		for _, request := range view.Find(func(other *state.Request) bool { return !other.Over && other.Departure != 0 }) {
			rules = rules.With(request.Exceptions)
		}
	}
	return rules
}

func (r *run) evictingSince() time.Duration {
	view, _ := r.Store.View() // The supervisor reports one that cannot be read.
	if request := view.Requests[r.id]; request != nil && request.Evicting != 0 {
		return request.Evicting
	}
	return r.now()
}

// seeVolumes is told the volumes that the Node lists, and returns all whose detach may be under way.
func (m *Machine) seeVolumes(listed []string) []string {
	known, err := m.Store.SeeVolumes(listed)
	m.note(err)
	return known
}

// reserve is the time that the drain leaves for the steps after it.
func (r *run) reserve() (reserve time.Duration) {
	whole := r.request.Deadline - r.request.Departure
	if r.request.Forced {
		reserve = min(r.hookTime(AfterDrain), whole/hookShare)
	}
	if r.request.Delete || (r.request.Forced && r.plan.Deletes) {
		reserve += min(deleteReserve, whole/10)
	}
	return reserve
}

// standingOnly keeps a process that was suspended from evicting before its supervisor has woken too.
type standingOnly struct {
	kube.Cluster
	run *run
}

func (s standingOnly) check() error {
	if s.run.now()-time.Duration(s.run.confirmed.Load()) > 2*superviseInterval && !s.run.stands() {
		return context.Canceled
	}
	return nil
}

func (s standingOnly) Evict(ctx context.Context, pod *corev1.Pod) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.Cluster.Evict(ctx, pod)
}

func (s standingOnly) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.Cluster.DeletePod(ctx, pod)
}
