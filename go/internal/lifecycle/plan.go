package lifecycle

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"slipway/internal/host/boot"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// precedence orders the triggers. A departure with several follows the last of them.
var precedence = []state.Trigger{state.Drain, state.Reboot, state.Leave, state.Notice, state.Signal, state.Shutdown}

// Begin starts a departure, or makes the one under way serve this plan too.
func (m *Machine) Begin(plan state.Plan, why string) error {
	var first, changed bool
	now := boot.Uptime()
	stored, err := m.Store.Update(func(s *state.State) {
		d := s.Current(m.BootID)
		if first = d == nil || !continues(d, plan, now); first {
			s.Departure = &state.Departure{Plan: plan, BootID: m.BootID, Began: time.Now(), Start: now, Seen: now}
			return
		}
		if d.Trigger == state.Shutdown && d.Outcome != "" {
			return
		}
		merged := merge(d.Plan, plan, now)
		if changed = merged != d.Plan; changed && merged.Trigger != d.Trigger {
			d.APILost = 0
		}
		if plan.ForGood { // The operator means the Node that exists now, whichever an earlier try began with.
			d.NodeUID = ""
		}
		d.Plan, d.Outcome, d.Error = merged, "", ""
	})
	if err != nil && (!plan.Trigger.Regardless() || !errors.Is(err, state.ErrUnsaved)) {
		return err
	}
	if d := stored.Departure; first || changed {
		m.Announcer.Tell(notify.News{
			Reason: "DepartureStarted", First: first,
			Message: fmt.Sprintf("Node %s is leaving within %s: %s", m.Node, (d.Deadline - now).Round(time.Second), why),
		})
	}
	return nil
}

// continues reports whether a plan carries on a departure of this boot, where it could start a new one.
func continues(d *state.Departure, plan state.Plan, now time.Duration) bool {
	switch {
	case d.Trigger == state.Shutdown: // The inhibitor's drain and the unit's stop are one shutdown.
		return true
	case d.Trigger == state.Notice: // Its machine is going until the notice is withdrawn.
		return true
	case d.Trigger == state.Reboot && d.Outcome == state.Clean && plan.Trigger == state.Shutdown:
		return true
	}
	return d.Outcome == "" && now < d.Deadline
}

func merge(running, added state.Plan, now time.Duration) state.Plan {
	merged := running
	if slices.Index(precedence, added.Trigger) > slices.Index(precedence, running.Trigger) {
		merged.Trigger = added.Trigger
	}
	switch {
	case added.Trigger.Regardless() && !running.Trigger.Regardless():
		// An operator's timeout or hurry is no reason to break a budget early.
		merged.Deadline, merged.Hurry = added.Deadline, false
	case running.Trigger == state.Notice && running.Deadline <= now:
		merged.Deadline = added.Deadline
	case added.Trigger.Regardless() == running.Trigger.Regardless():
		merged.Deadline = min(running.Deadline, added.Deadline)
	}
	merged.Evict = running.Evict || added.Evict
	merged.Delete = running.Delete || added.Delete
	merged.Hold = running.Hold || added.Hold
	merged.Ends = running.Ends || added.Ends
	merged.ForGood = running.ForGood || added.ForGood
	merged.NoticeID = cmp.Or(added.NoticeID, running.NoticeID)
	merged.Goal = cmp.Or(added.Goal, running.Goal)
	return merged
}

// CallOff notes that the machine stays, which ends a departure that still runs. It returns that
// departure, or nil if this boot has none.
func CallOff(store *state.Store, bootID string) (*state.Departure, error) {
	var d *state.Departure
	_, err := store.Update(func(s *state.State) {
		if d = s.Current(bootID); d == nil {
			return
		}
		if d.Stayed = true; d.Outcome == "" {
			d.Outcome, d.Waiting = state.Cancelled, nil
			d.Enter("", boot.Uptime())
		}
	})
	return d, err
}

// Hurry cuts short the departure that runs in this boot, and returns it, or nil if none does.
func Hurry(store *state.Store, bootID string) (*state.Departure, error) {
	running := func(s state.State) bool { return s.Current(bootID) != nil && s.Departure.Outcome == "" }
	stored, err := store.Load()
	if err == nil && running(stored) {
		stored, err = store.Update(func(s *state.State) {
			if running(*s) {
				s.Departure.Hurry = true
			}
		})
	}
	if err != nil || !running(stored) {
		return nil, err
	}
	return stored.Departure, nil
}
