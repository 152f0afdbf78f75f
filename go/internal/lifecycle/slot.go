package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// DefaultLockGroup is the group of a command on a node that has none.
const DefaultLockGroup = "default"

// takesTurns reports whether a shutdown waits for a slot. With a notice, or in a hurry, it has no time to.
func (r *run) takesTurns() bool { return r.request.Lock && !r.request.Hurry && !r.plan.Warned }

func (r *run) staysUp() bool { return !r.plan.ShuttingDown }

// Group returns the node's group in the fleet lock, if it is a worker.
func (s Settings) Group() string { return cmp.Or(s.LockGroup, DefaultLockGroup) }

func (r *run) awaitSlot(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, max(r.left(), time.Second))
	defer cancel()
	err := r.takeSlot(limited, func(wait state.Wait) {
		_ = r.Store.Wait(r.id, []state.Wait{wait}) // Only `slipway status` would miss it.
		slog.Info(fmt.Sprintf("Waiting, for at most %s, for a slot in the group %s: %s", r.left().Round(time.Second), wait.Name, wait.Reason))
	})
	if err == nil || ctx.Err() != nil || errors.Is(err, lock.ErrPaused) {
		return err
	}
	if errors.Is(err, lock.ErrAttempted) {
		err = NotBrought(r.request.Why)
	} else if limited.Err() != nil {
		err = fmt.Errorf("%w: the rollout stands still until a holder is back; free one that never will be with 'slipway lock release --holder NAME'", err)
	}
	if r.sequence.endsInBoot {
		r.tellBlocked(err)
	}
	return err
}

// renewSlot takes the slot again if it was lost. A desk always does, for the boot that the node is in by now.
func (r *run) renewSlot(ctx context.Context) error {
	began := r.now()
	var record lock.Record
	err := r.retry(ctx, max(r.left(), r.APIPatience), "reading the fleet lock", func(ctx context.Context) (err error) {
		record, err = lock.Read(ctx, r.Cluster)
		return err
	})
	if err != nil {
		return err
	}
	held := record.Holder(r.name()).Has(func(p lock.Purpose) bool { return p.Request == r.id })
	if !held {
		slog.Warn(fmt.Sprintf("The slot of Node %s was freed during its drain, so the reboot takes another", r.name()))
	}
	if held && !r.elsewhere() {
		_ = r.Store.TakeSlot(r.id) // Paying a debt too many does no harm.
	} else if err := r.awaitSlot(ctx); err != nil {
		return err
	}
	if !held {
		return r.lookAgain(ctx)
	}
	if r.now()-began > quiet {
		return r.confirmEmpty(ctx)
	}
	return nil
}

// tellBlocked is for a reboot that never got to its departure.
func (r *run) tellBlocked(cause error) {
	_ = r.Store.SetHeld(cause.Error()) // Only the fleet's view of the node would miss it.
	r.Notifier.Notify(notify.Event{
		Reason: "RebootBlocked", Warning: true, Quiet: true, First: true, Message: fmt.Sprintf("Node %s cannot reboot: %v", r.name(), cause),
	})
}

// trySlot waits for a slot for at most half of a shutdown's time, and then goes on without.
func (r *run) trySlot(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, max((r.request.Start+r.request.Deadline)/2-r.now(), time.Second))
	defer cancel()
	err := r.takeSlot(limited, func(wait state.Wait) { r.wait([]state.Wait{wait}) })
	if err != nil && ctx.Err() == nil {
		slog.Warn("The machine goes without a slot in the fleet lock: " + err.Error())
		return nil
	}
	return err
}

func (r *run) takeSlot(ctx context.Context, waiting func(state.Wait)) error {
	claim, err := r.claim(ctx)
	written := false
	if err == nil {
		claim.Waiting = func(obstacle string) { waiting(state.Wait{Kind: "slot", Name: claim.Group, Reason: obstacle}) }
		claim.Wanted = func() bool {
			written = true
			return r.stands()
		}
		err = lock.Take(ctx, r.Cluster, claim)
	}
	switch {
	case err == nil:
		_ = r.Store.TakeSlot(r.id) // The debts are stored, and paying one too many does no harm.
	case !written && !r.request.Owing(state.OwesSlot): // A lock that was never readable may never be.
		_ = r.Store.Pay([]string{r.id}, slotDebts...)
	}
	return err
}

func (r *run) claim(ctx context.Context) (lock.Claim, error) {
	claim := lock.Claim{
		Node: r.name(), Group: r.Group(), Slots: r.LockSlots,
		Purpose:      lock.Purpose{For: lock.Reboot, Request: r.id},
		DeletesNode:  r.request.Delete || (!r.request.Forced && r.ShutdownDeletes),
		DespitePause: r.request.Forced,
		// One that renews its slot has drained the node already.
		AfterControlPlanes: r.sequence.endsInBoot && r.request.Departure == 0,
		Alone:              r.indispensable,
	}
	r.describeAttempt(&claim)
	if r.request.Trigger == "" {
		claim.Purpose.For = lock.Maintenance
	} else if r.elsewhere() {
		claim.Purpose.Seconds = r.lease(r.request.Timeout)
	}
	err := retry.Do(ctx, retry.Backoff(100*time.Millisecond, 2*time.Second), func(ctx context.Context) error {
		return kube.Confirm(ctx, r.Cluster, func() error {
			node, err := kube.Node(ctx, r.Cluster)
			if errors.Is(err, kube.ErrNoNode) {
				return retry.Permanent(err)
			} else if err != nil {
				return err
			}
			// Another machine has none of the node's settings, but its daemon has published these.
			if status := member.StatusOf(node); status != nil && r.LockGroup == "" && r.Store.Place != state.Here &&
				cmp.Or(status.Group, DefaultLockGroup) != DefaultLockGroup {
				claim.Group, claim.Slots = status.Group, max(status.Slots, 1)
			}
			if claim.Purpose.BootID = r.bootOf(node); r.ControlPlane || IsControlPlane(node) {
				claim.Group, claim.Slots, claim.DeletesNode, claim.AfterControlPlanes = lock.ControlPlaneGroup, 1, false, false
			}
			return nil
		})
	})
	return claim, err
}

// keepSlot leaves the slot to `slipway lock release`.
func (r *run) keepSlot(ctx context.Context) error {
	if r.Store.HasLeft() { // It did that during the wait, and others would free the slot of a missing Node.
		if err := r.retry(ctx, r.APIPatience, "keeping the slot", r.giveUpSlot); err != nil {
			return err
		}
	}
	_ = r.Store.Pay([]string{r.id}, state.OwesSlot) // If that cannot be stored, nor was the debt.
	return nil
}

// changeLock is lock.Update for an undo, to which a lock that does not exist is as good as a free one.
func (m *Machine) changeLock(ctx context.Context, change func(*lock.Record)) error {
	if _, err := lock.Update(ctx, m.Cluster, change); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

func waitsInLine(view state.View) bool {
	return slices.ContainsFunc(view.Standing(), func(r *state.Request) bool { return r.Owing(state.OwesPlace) })
}

// leaveLine holds up nothing else: the line's other waiters drop us in the end.
func (s *settlement) leaveLine(ctx context.Context) error {
	view, _ := s.Store.View()
	debtors := view.Debtors(state.OwesPlace)
	if len(debtors) == 0 {
		return nil
	}
	waits := waitsInLine(view)
	// One that never got to its departure has no need of a slot whose answer was lost, in any boot.
	unused := idsOf(slices.DeleteFunc(slices.Clone(debtors), func(r *state.Request) bool { return r.Departure != 0 }))
	if waits && !slices.ContainsFunc(debtors, func(r *state.Request) bool { return r.Departure == 0 && r.Owing(state.OwesSlot) }) {
		return nil
	}
	s.lineErr = s.changeLock(ctx, func(r *lock.Record) {
		if r.End(s.name(), func(p lock.Purpose) bool { return slices.Contains(unused, p.Request) }); !waits {
			r.Dequeue(s.name())
		}
		r.Fence = newID() // Its last write may not have landed yet.
	})
	if s.lineErr != nil {
		return nil
	}
	// The place stays owed while another request needs it. That one may end without ever having written.
	if s.note(s.Store.Pay(unused, state.OwesSlot)); !waits {
		s.note(s.Store.Pay(idsOf(debtors), state.OwesPlace))
	}
	return nil
}

// releaseSlot ends the purposes of this boot's requests. That of a departure which ended in a boot is left to
// `slipway lock return`.
func (s *settlement) releaseSlot(ctx context.Context) error {
	view, _ := s.Store.View()
	debtors := view.Debtors(state.OwesSlot)
	if len(debtors) == 0 || view.Plan.ShuttingDown {
		return nil
	}
	ours := slices.DeleteFunc(slices.Clone(debtors), func(r *state.Request) bool {
		return r.BootID != view.BootID && r.Trigger != "" && !s.elsewhere()
	})
	over := func(p lock.Purpose) bool {
		return slices.ContainsFunc(ours, func(r *state.Request) bool {
			return p.Request == r.ID || (p.Request == "" && p.BootID == r.BootID && strings.HasPrefix(r.ID, state.ReleasedPrefix))
		})
	}
	if len(ours) > 0 {
		var remaining *lock.Holder
		err := s.changeLock(ctx, func(r *lock.Record) {
			r.End(s.name(), over)
			remaining = r.Holder(s.name())
		})
		if err != nil {
			return fmt.Errorf("cannot give back the slot in the fleet lock yet: %w", err)
		}
		if remaining != nil && !s.elsewhere() {
			adopted := s.adoptPurposes(remaining.Purposes)
			debtors = slices.DeleteFunc(debtors, func(r *state.Request) bool { return slices.Contains(adopted, r.ID) })
		}
	}
	s.note(s.Store.Pay(idsOf(debtors), state.OwesSlot))
	return nil
}

// ReleaseAtPowerOff gives back the slot of a shutdown that no boot will follow, so that it does not stop the rollout. One
// for maintenance, or from a boot that the node has not recovered from, stays.
func (m *Machine) ReleaseAtPowerOff(ctx context.Context) error {
	view, _ := m.Store.View()
	if len(view.Find(func(r *state.Request) bool { return r.Owing(state.OwesSlot) })) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, exitReserve)
	defer cancel()
	return m.changeLock(ctx, func(r *lock.Record) {
		r.End(m.name(), func(p lock.Purpose) bool { return p.For == lock.Reboot && p.BootID == view.BootID })
		r.Dequeue(m.name())
	})
}

// giveUpSlot is for a node that has left for good. A slot for maintenance stays, in spite of the missing Node.
func (m *Machine) giveUpSlot(ctx context.Context) error {
	if m.LockGroup == "" {
		return nil
	}
	return m.changeLock(ctx, func(r *lock.Record) {
		view, _ := m.Store.View() // One that cannot be read has no request.
		standing := idsOf(view.Standing())
		r.End(m.name(), func(p lock.Purpose) bool { return p.For == lock.Reboot && !slices.Contains(standing, p.Request) })
		if holder := r.Holder(m.name()); holder.Has(func(p lock.Purpose) bool { return p.For == lock.Maintenance }) {
			holder.DeletesNode = true
		}
	})
}
