package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/lock"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/cordon"
)

const (
	healthInterval = 2 * time.Second
	// recoveryInterval is for a node that no other waits for.
	recoveryInterval = 10 * time.Second
)

// slotReturn is one pass through the steps after a boot.
type slotReturn struct {
	*Machine
	node *corev1.Node
}

// ReturnSlot gives back the slot of an earlier boot's reboot once the node is healthy. It tries until the context ends.
func (m *Machine) ReturnSlot(ctx context.Context) error {
	var log logonce.Logger
	// An API server that has just started refuses for a moment, and one without the manifest for long.
	refusals := retry.Backoff(healthInterval, time.Minute)
	watching, stop := context.WithCancel(ctx)
	defer stop()
	changes := m.Store.Watch(watching)
	var last error
	for ctx.Err() == nil {
		err := m.tryReturnSlot(ctx)
		if err == nil {
			return nil
		}
		if ctx.Err() == nil || last == nil {
			last = err
		}
		if ctx.Err() == nil {
			log.Info("Any slot in the fleet lock is kept for now: " + err.Error())
		}
		// The daemon stores that it has lifted the cordon, and the next node should not wait for our next look.
		pause, wake := healthInterval, changes
		if errors.Is(err, lock.ErrUnusable) {
			pause, wake = refusals(), nil
		} else if errors.As(err, new(*CheckError)) {
			wake = nil
		}
		select {
		case <-ctx.Done():
		case <-wake:
		case <-time.After(pause):
		}
	}
	return fmt.Errorf("any slot is kept, which stops the rollout: %w: mend that, or run 'slipway lock release'", cmp.Or(last, ctx.Err()))
}

// AwaitRecovery goes on checking a node that lost its slot while it was not healthy, so that it shows as that for
// just as long as it is.
func (m *Machine) AwaitRecovery(ctx context.Context) {
	for {
		if view, _ := m.Store.View(); view.Problem(healthStep) == "" || !retry.Sleep(ctx, recoveryInterval) {
			return
		}
		_ = (&slotReturn{Machine: m}).passHealthChecks(ctx) // It stores what it finds.
	}
}

func (m *Machine) tryReturnSlot(ctx context.Context) error {
	if err := m.announceRollback(ctx); err != nil { // The next node must find the fleet paused.
		return err
	}
	record, err := lock.Read(ctx, m.Cluster)
	if m.Store.HasLeft() && m.wentWithKubelet(err) { // It gave up its slot as it left.
		return nil
	} else if err != nil {
		return err
	}
	if err := m.forgetAttempt(ctx, record); err != nil {
		return err
	}
	s := &slotReturn{Machine: m}
	if !record.Holder(m.name()).Has(s.isDue) {
		// Someone may have released it by hand, which does not make the node healthy.
		if view, _ := m.Store.View(); view.Problem(healthStep) != "" {
			_ = s.passHealthChecks(ctx) // It stores what it finds.
		}
		m.note(m.Store.SlotReturned())
		return nil
	}
	if m.Store.HasLeft() { // It will not be Ready.
		return s.release(ctx)
	}
	for _, step := range afterBoot {
		if err := step(s, ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *slotReturn) isDue(p lock.Purpose) bool {
	return p.For == lock.Reboot && p.BootID != s.Store.BootID
}

func (s *slotReturn) awaitReady(ctx context.Context) (err error) {
	if s.node, err = kube.Node(ctx, s.Cluster); err == nil && !kube.ReadyIn(s.node, s.Boot) {
		return fmt.Errorf("the Node %s is not Ready", s.name())
	}
	return err
}

// awaitUncordon gives the next node's pods somewhere to go.
func (s *slotReturn) awaitUncordon(context.Context) error {
	if mark, ours := cordon.Ours(s.node); ours && !mark.Held() {
		return fmt.Errorf("the Node %s still has the reboot's cordon", s.name())
	}
	return nil
}

func (s *slotReturn) awaitUndoneHooks(context.Context) error {
	view, _ := s.Store.View() // One that cannot be read has no hook that anything would undo.
	if _, held := cordon.Ours(s.node); !held && !keptByAnother(s.node, view) && len(view.Hooks) > 0 {
		return errors.New("the departure's hooks are not undone yet")
	}
	return nil
}

// passHealthChecks repeats the uncordon checks, since an operator can lift the cordon in spite of them.
func (s *slotReturn) passHealthChecks(ctx context.Context) error {
	problem := s.check(ctx, "uncordon check", s.UncordonChecks)
	if problem == nil {
		problem = s.check(ctx, "health command", s.HealthCommands)
	}
	return s.setProblem(ctx, healthStep, problem)
}

func (s *slotReturn) release(ctx context.Context) error {
	record, err := lock.Update(ctx, s.Cluster, func(r *lock.Record) { r.End(s.name(), s.isDue) })
	if err != nil {
		return err
	}
	s.note(s.Store.SlotReturned())
	why := "the node is Ready and healthy"
	if s.node == nil {
		why = "the node has left"
	}
	if holder := record.Holder(s.name()); holder != nil {
		slog.Info(fmt.Sprintf("The reboot is over, since %s. The slot in the fleet lock stays, for %s", why, holder.Uses()))
	} else {
		slog.Info("Gave back the slot in the fleet lock, since " + why)
	}
	return nil
}
