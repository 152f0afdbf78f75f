package lifecycle

import (
	"context"
	"crypto/sha256"
	"fmt"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/reboot"
	"slipway/internal/lifecycle/state"
)

// Missed reports whether the last reboot was for the system that is still only the next.
func Missed(view state.View, systems reboot.Systems) bool {
	last, goal := view.Departure, systems.Need.Goal
	return goal != "" && last != nil && last.Goal == goal && last.BootID != view.BootID && !last.Stayed
}

// NotBrought is the refusal of a second reboot for the same reason.
func NotBrought(reason string) error {
	return fmt.Errorf("%s, but %w: check the boot loader's default entry, then run 'slipway reboot'", reason, lock.ErrAttempted)
}

// attemptOf names what a reboot would change. Missed needs the state, and this is for a node that has lost it.
func attemptOf(systems reboot.Systems) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, systems.Booted.Path, systems.Next.Path, systems.Need.Goal)))
}

// describeAttempt has the lock remember an unattended reboot, and refuse its repetition.
func (r *run) describeAttempt(claim *lock.Claim) {
	if !r.request.Unattended || r.request.Goal == "" {
		return
	}
	view, _ := r.Store.View()        // One that cannot be read knows of no departure.
	systems, _ := r.Systems.Survey() // The goal has come from it.
	claim.Attempt, claim.Forgetful = attemptOf(systems), view.Departure == nil || view.Departure.BootID == view.BootID
}

// forgetAttempt is for after a boot, which may have brought what the last reboot was for.
func (m *Machine) forgetAttempt(ctx context.Context, record lock.Record) error {
	last, known := record.Attempts[m.name()]
	if !known {
		return nil
	}
	if systems, err := m.Systems.Survey(); err != nil || systems.Booted.Path == "" || last.For == attemptOf(systems) {
		return nil // Nothing shows that it has.
	}
	return m.changeLock(ctx, func(r *lock.Record) {
		if r.Attempts[m.name()] == last {
			delete(r.Attempts, m.name())
		}
	})
}
