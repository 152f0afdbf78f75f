package state

import (
	"slices"
	"time"
)

// Tidy stores what has lapsed.
func (s *Store) Tidy() error { return s.change(func(View) {}) }

// Add stores a new request.
func (s *Store) Add(r Request) error {
	return s.change(func(v View) {
		if r.BootID == "" {
			r.BootID = v.BootID
		}
		r.Start = v.Now
		v.add(r)
	})
}

// standing applies a transition to a request, unless that is over.
func (s *Store) standing(id string, transition func(View, *Request)) error {
	return s.change(func(v View) {
		if r := v.Requests[id]; r != nil && !r.Over {
			transition(v, r)
		}
	})
}

// TakeOver makes a process the owner of a request.
func (s *Store) TakeOver(id, owner string) error {
	return s.standing(id, func(_ View, r *Request) { r.Owner = owner })
}

// Join makes a request part of the departure under way, or else begins one, and reports whether it began one.
func (s *Store) Join(id string) (first bool, err error) {
	err = s.standing(id, func(v View, r *Request) {
		if first = len(v.members()) == 0; first {
			start := v.Now
			if last := v.Departure; last != nil && last.BootID == v.BootID {
				start = max(start, last.Start+1) // It identifies the departure.
			}
			v.Departure = &Departure{BootID: v.BootID, Began: time.Now(), Start: start, Seen: v.Now}
		}
		d := v.Departure
		r.Departure, r.Waiting = d.Start, nil
		if r.Timeout != 0 {
			r.Deadline = v.Now + r.Timeout
		}
		if r.ForGood { // The operator means the Node that exists now.
			d.NodeUID = ""
		}
		d.HoldsSlot = d.HoldsSlot || r.Owing(OwesSlot)
	})
	return first, err
}

// Position is a step of a request.
type Position struct {
	Step      string
	Exclusive bool
	// Phase, if set, begins in the departure's timeline.
	Phase Phase
	// Owes are the debts that the step can run up.
	Owes []Debt
}

// Advance stores a request's position, before it takes that step.
func (s *Store) Advance(id string, to Position) error {
	return s.standing(id, func(v View, r *Request) {
		r.Step, r.Exclusive = to.Step, to.Exclusive
		r.owe(to.Owes...)
		if to.Phase == Evicting && r.Evicting == 0 {
			r.Evicting = v.Now
		}
		if d := v.recordOf(r); d != nil && to.Phase != "" {
			d.enter(to.Phase, v.Now)
			d.Waiting = nil
		}
	})
}

// Owe gives a request debts, even one that is over: its owner may have been at work when they were paid.
func (s *Store) Owe(id string, debts ...Debt) error {
	return s.change(func(v View) {
		if r := v.Requests[id]; r != nil {
			r.owe(debts...)
		}
	})
}

// Pay clears debts of some requests.
func (s *Store) Pay(ids []string, debts ...Debt) error {
	return s.change(func(v View) {
		for _, id := range ids {
			if r := v.Requests[id]; r != nil {
				r.pay(debts...)
				v.noteStay(r)
			}
		}
	})
}

// noteStay records that the machine is not leaving after all, once a request of this boot is wholly undone.
func (v View) noteStay(r *Request) {
	d := v.recordOf(r)
	if d == nil || d.BootID != v.BootID || len(v.members()) > 0 {
		return
	}
	if r.Over && !r.Held && len(r.Owes) == 0 {
		d.Stayed, d.HoldsSlot = true, false
	}
}

// Reschedule moves a request's deadline. One that had finished begins again.
func (s *Store) Reschedule(id string, deadline time.Duration) error {
	return s.standing(id, func(_ View, r *Request) { r.Deadline, r.Outcome, r.Error = deadline, "", "" })
}

// Finish gives a request its outcome. It stands on, for as long as its owner or its reason does.
func (s *Store) Finish(id string, outcome Outcome, message string) error {
	return s.standing(id, func(v View, r *Request) {
		r.Outcome, r.Error, r.Finished, r.Exclusive = outcome, message, v.Now, false
	})
}

// HandOver lets a request stand without its owner, until it expires.
func (s *Store) HandOver(id string, patience time.Duration) error {
	return s.standing(id, func(v View, r *Request) { r.Lasting, r.Expires = true, v.Now+patience })
}

// End ends a request. If it has no outcome yet, it gets the given one.
func (s *Store) End(id string, outcome Outcome) error {
	return s.standing(id, func(v View, r *Request) { v.end(r, outcome, v.Now) })
}

func (v View) end(r *Request, outcome Outcome, now time.Duration) {
	if r.Over = true; r.Outcome == "" {
		r.Outcome, r.Finished = outcome, now
	}
	if d := v.recordOf(r); d != nil && len(v.members()) == 0 {
		d.conclude(r)
		v.noteStay(r)
	}
	v.summarise()
}

// Withdraw calls off the standing requests that match, and returns how many there were.
func (s *Store) Withdraw(why string, match func(*Request) bool) (count int, err error) {
	if v, err := s.View(); err != nil || !slices.ContainsFunc(v.Standing(), match) {
		return 0, err
	}
	err = s.change(func(v View) {
		for _, r := range v.Standing() {
			if match(r) {
				count++
				r.Withdrawn = why
				v.end(r, Cancelled, v.Now)
			}
		}
	})
	return count, err
}

// Stay records that an operator has put the node back to work, unless it is still leaving.
func (s *Store) Stay() error {
	if v, err := s.View(); err != nil || v.Current() == nil {
		return err
	}
	return s.change(func(v View) {
		if d := v.Current(); d != nil && len(v.members()) == 0 {
			d.Stayed = true
		}
	})
}

// Hurry cuts short the departure under way, and returns the request that leads it, or nil if none does.
func (s *Store) Hurry() (leader *Request, err error) {
	underWay := func(v View) []*Request {
		return slices.DeleteFunc(v.members(), func(r *Request) bool { return r.Outcome != "" })
	}
	if v, err := s.View(); err != nil || len(underWay(v)) == 0 {
		return nil, err
	}
	err = s.change(func(v View) {
		for _, r := range underWay(v) {
			if r.Hurry = true; leader == nil || r.due() < leader.due() {
				leader = new(*r)
			}
		}
	})
	return leader, err
}

// FollowAdvice remembers the provider's advice as acted on.
func (s *Store) FollowAdvice(id string) error { return s.change(func(v View) { v.Advice = id }) }

// SetProblem stores what a step of the return has found wrong, or with no message that it has passed.
func (s *Store) SetProblem(step, message string) error {
	return s.change(func(v View) {
		if delete(v.Problems, step); message == "" {
			return
		}
		if v.Problems == nil {
			v.Problems = map[string]Problem{}
		}
		v.Problems[step] = Problem{Message: message, BootID: v.BootID, Found: v.Now}
	})
}

// SlotReturned records that the slot of an earlier boot's departure has been given back.
func (s *Store) SlotReturned() error {
	return s.change(func(v View) {
		v.Recent = new(v.Lately())
		v.Recent.Returned = true
		if d := v.Departure; d != nil && d.BootID != v.BootID {
			d.HoldsSlot = false
		}
	})
}
