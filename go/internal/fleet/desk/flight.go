package desk

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/fleet/member"
	"slipway/internal/lifecycle/state"
)

// flight is one node's reboot, as the desk follows it.
type flight struct {
	PlannedNode
	// request is empty for a reboot that was under way, and bootID is the boot that it leaves.
	request, bootID string
	// began is when it was asked, and renewed when that was last done again.
	began, renewed time.Time
	// drainBegan is when it was first seen to drain.
	drainBegan time.Time
	// state is the last that was seen, and changed when it came to be.
	state   string
	changed time.Time
}

var (
	errFlying = errors.New("it is under way")
	// errStayed means that a reboot which someone else had asked for has not brought the next system.
	errStayed = errors.New("it is still outdated")
)

// postponedError is that of a node whose work comes first.
type postponedError struct{ error }

// wantsRenewing reports whether its request should be sent again. That would lapse on a node that has not begun, or
// whose daemon is restarted. A drain that is begun again and again gets the timeout once.
func (f *flight) wantsRenewing(m member.Member, timeout time.Duration) bool {
	if m.Request == nil || m.Request.ID != f.request || m.Status == nil {
		return false
	}
	if f.drainBegan.IsZero() && m.IsDraining() {
		f.drainBegan = time.Now()
	}
	if time.Since(f.renewed) < member.RequestLife/4 {
		return false
	}
	if f.drainBegan.IsZero() {
		return m.Status.Activity == member.Waiting
	}
	return time.Since(f.drainBegan) < timeout
}

// outcome is nil once the node is back, runs its new system, and has given back its slot, which it does only if healthy.
func (f *flight) outcome(fleet *Fleet, timeout time.Duration) error {
	m, seen := fleet.Members[f.Name], fleet.Describe(f.Name)
	if seen.State != f.state {
		f.state, f.changed = seen.State, time.Now()
	}
	err := errFlying
	if f.request == "" && fleet.awaitsMending(m) {
		err = errStayed
	} else if m.Status != nil {
		err = f.judge(m, fleet.Lock.Holder(f.Name).Has(lock.Purpose.IsReboot))
	}
	if errors.Is(err, errFlying) && time.Since(f.changed) > timeout {
		return fmt.Errorf("it has been %s for %s (%s): mend that or deploy a mended system, and run this again",
			seen.State, timeout, cmp.Or(seen.Detail, "see 'slipway status' there"))
	}
	return err
}

func (f *flight) judge(m member.Member, hasSlot bool) error {
	s := m.Status
	answered := f.request != "" && s.Answer.ID == f.request
	atRest := m.IsReady() && m.IsCurrent() && !hasSlot && (m.Mark.Reason == "" || m.Mark.Held()) && isResting(s.Activity)
	switch {
	case s.RolledBack != "":
		return errors.New("it was rolled back, since " + s.RolledBack)
	case s.NotRolledBack != "" && s.BootID != f.bootID:
		return errors.New(s.NotRolledBack)
	case f.request == "":
		return judgeAdopted(m, atRest)
	case s.BootID != f.bootID && !atRest:
		return errFlying
	case s.BootID != f.bootID && s.Booted.Path != f.To.Path && s.IsOutdated():
		return fmt.Errorf("it came back with the system %s, not %s: check its boot loader's default entry", s.Booted, f.To)
	case s.BootID != f.bootID:
		return nil
	case !answered && time.Since(f.began) > answerPatience:
		return errSilent(f.Name)
	case answered && s.Answer.Verdict == state.Postponed:
		return postponedError{errors.New(s.Answer.Error)}
	case answered && s.Answer.Verdict == state.Refused:
		return errors.New(s.Answer.Error)
	case answered && s.Answer.Verdict == state.Done && atRest:
		return errors.New("its reboot was called off, or never came: see 'slipway report' there")
	}
	return errFlying
}

func judgeAdopted(m member.Member, atRest bool) error {
	switch {
	case !atRest || isAskedToReboot(m):
		return errFlying
	case m.Status.IsOutdated():
		return errStayed
	}
	return nil
}

func isResting(activity member.Activity) bool {
	return activity == member.Idle || activity == member.Drained || activity == member.Blocked || activity == member.Postponed
}
