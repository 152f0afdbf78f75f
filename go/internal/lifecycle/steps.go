package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"slipway/internal/host/boot"
	"slipway/internal/host/pause"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/identity"
)

// deleteReserve is the most that the drain leaves of the time for deleting the Node.
const deleteReserve = 2 * time.Second

// attempt is a run through the steps under one plan.
type attempt struct {
	*Machine
	plan    state.Plan
	start   time.Duration
	nodeUID types.UID
	earlier []state.Pod
	// pastLock says that an earlier attempt has begun to drain.
	pastLock bool
	client   *kube.Client

	progress drain.Progress
	logged   time.Duration
}

// final marks an error that another try cannot mend.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

func (a *attempt) steps(ctx context.Context) error {
	a.logged = boot.Uptime() - logInterval + 2*time.Second
	if a.LockGroup != "" && a.plan.Trigger == state.Shutdown && a.plan.NoticeID == "" && !a.plan.Hurry && !a.pastLock {
		a.takeSlot(ctx)
	}
	a.enter(state.Cordoning)
	if err := a.retry(ctx, "cordoning the Node", a.cordon); err != nil {
		return err
	}
	if a.plan.Evict {
		if err := a.drain(ctx); err != nil {
			return err
		}
	}
	if !a.plan.Delete {
		return nil
	}
	a.enter(state.Deleting)
	return a.retry(ctx, "deleting the Node", a.deleteNode)
}

// retry repeats a step until it works, cannot work, or has had its time.
func (a *attempt) retry(ctx context.Context, what string, step func(context.Context) error) error {
	limit := a.plan.Deadline - boot.Uptime()
	if a.plan.Trigger != state.Notice {
		limit = min(limit, a.patience()+time.Second) // The monitor knows better whether the API server is lost.
	}
	ctx, cancel := context.WithTimeout(ctx, max(limit, time.Second))
	defer cancel()
	var last error
	for delay := 10 * time.Millisecond; ctx.Err() == nil; delay = min(2*delay, time.Second) {
		var err error
		if a.client, err = a.Connect(); err == nil {
			err = step(ctx)
		}
		if err == nil || errors.As(err, new(final)) {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if apierrors.IsForbidden(err) {
			break
		}
		if !apierrors.IsConflict(err) {
			a.wait([]state.Wait{{Kind: "api", Name: "server", Reason: what + ": " + last.Error()}})
		}
		pause.For(ctx, delay)
	}
	return fmt.Errorf("%s: %w", what, errors.Join(last, context.Cause(ctx)))
}

func (a *attempt) mark() cordon.Mark {
	if a.plan.ForGood {
		return cordon.Mark{Reason: state.Leave, BootID: a.BootID}
	}
	if a.plan.Hold {
		return cordon.Mark{Reason: state.Drain, BootID: a.BootID}
	}
	return cordon.Mark{Reason: a.plan.Trigger, BootID: a.BootID}
}

func (a *attempt) cordon(ctx context.Context) error {
	seen, err := a.client.Look(ctx)
	if err != nil || seen.Node == nil { // Pods can outlast their Node, and are still evicted.
		return err
	}
	if a.nodeUID == "" {
		a.nodeUID = seen.Node.UID
		a.save(func(d *state.Departure) { d.NodeUID = a.nodeUID })
	}
	if a.plan.Delete && seen.Cluster != "" {
		// Only a recorded Node can be proven deleted. A failure to save was reported above.
		_, _ = a.Store.Update(func(s *state.State) { identity.Record(s, seen) })
	}
	if !a.plan.Evict {
		return nil
	}
	// Whoever calls a departure off stores that before lifting the cordon, so this must follow the look.
	if a.current() == nil {
		return final{errReplanned}
	}
	if _, err := cordon.Set(ctx, a.client, seen.Node, a.mark()); err != nil {
		return err
	}
	if cordon.Foreign(seen.Node) {
		slog.Info(fmt.Sprintf("Node %s has someone else's cordon, which stays", a.Node))
	} else if !seen.Node.Spec.Unschedulable {
		a.Announcer.Tell(notify.News{Reason: "Cordoned", Message: "Cordoned Node " + a.Node})
	}
	return nil
}

func (a *attempt) drain(ctx context.Context) error {
	a.enter(state.Evicting)
	deadline := a.plan.Deadline
	if a.plan.Delete {
		deadline -= min(deleteReserve, (deadline-a.start)/10)
	}
	err := drain.Run(ctx, a.client, drain.Options{
		Rules: a.Rules, Deadline: deadline, Force: a.plan.Trigger.Regardless(), Hurry: a.plan.Hurry, Earlier: a.earlier,
		Guard:  func(node *corev1.Node) error { return a.guard(ctx, node) },
		Report: a.report,
	})
	if err == nil && !slices.Equal(a.earlier, a.progress.Pods) {
		a.Announcer.Tell(notify.News{Reason: "Drained", Message: "Drained Node " + a.Node + ": " + Tally(a.progress.Pods)})
	}
	return err
}

// guard answers an uncordon in mid-drain, after which evicted pods could come straight back.
func (a *attempt) guard(ctx context.Context, node *corev1.Node) error {
	if node == nil || node.Spec.Unschedulable {
		return nil
	}
	if a.plan.Trigger.Regardless() {
		return a.retry(ctx, "cordoning the Node again", a.cordon)
	}
	return errors.New("someone uncordoned the Node, which calls the drain off: run it again if that was a mistake")
}
