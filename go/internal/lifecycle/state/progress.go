package state

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// progress applies a transition to the departure of a request that still stands.
func (s *Store) progress(id string, transition func(*Departure, *Request)) error {
	return s.standing(id, func(v View, r *Request) {
		if d := v.recordOf(r); d != nil {
			d.Seen = v.Now
			transition(d, r)
		}
	})
}

// Wait stores what a request waits for.
func (s *Store) Wait(id string, waiting []Wait) error {
	return s.standing(id, func(v View, r *Request) {
		if d := v.recordOf(r); d != nil {
			d.Seen, d.Waiting = v.Now, waiting
		} else {
			r.Waiting = waiting
		}
	})
}

// Drained stores how far the drain has come.
func (s *Store) Drained(id string, phase Phase, pods []Pod, waiting []Wait) error {
	return s.progress(id, func(d *Departure, _ *Request) {
		d.enter(phase, d.Seen)
		d.Pods, d.Waiting = pods, waiting
	})
}

// LoseAPI stores the time spent so far on an API server that did not answer, and that the departure lives.
func (s *Store) LoseAPI(id string, lost time.Duration) error {
	return s.progress(id, func(_ *Departure, r *Request) { r.APILost = lost })
}

// TakeSlot records that a request has its slot, and so no place in the line.
func (s *Store) TakeSlot(id string) error {
	return s.standing(id, func(v View, r *Request) {
		if r.pay(OwesPlace); v.recordOf(r) != nil {
			v.Departure.HoldsSlot = true
		}
	})
}

// PinNode returns the Node that the departure began with, which is the given one if it has none yet.
func (s *Store) PinNode(id string, uid types.UID) (types.UID, error) {
	err := s.progress(id, func(d *Departure, _ *Request) {
		if d.NodeUID == "" {
			d.NodeUID = uid
		}
		uid = d.NodeUID
	})
	return uid, err
}

// BeginDelete comes before the Node's deletion, and reports whether that is still wanted. So a call-off
// either stops the deletion, or finds its debt.
func (s *Store) BeginDelete(id string) (wanted bool, err error) {
	err = s.standing(id, func(v View, r *Request) {
		wanted = true
		if r.owe(OwesNode); v.recordOf(r) != nil {
			v.Departure.DeleteSent = true
		}
	})
	return wanted, err
}

// EndDelete records that the Node is gone, or else why it is rightly kept.
func (s *Store) EndDelete(id, kept string) error {
	return s.progress(id, func(d *Departure, _ *Request) {
		d.Kept, d.NodeDeleted, d.Waiting = kept, d.NodeDeleted || (kept == "" && d.DeleteSent), nil
	})
}

// BeginCleanup adds the clean-up at the end of a shutdown to the timeline of its departure.
func (s *Store) BeginCleanup() error {
	return s.change(func(v View) {
		if d := v.endedShutdown(); d != nil {
			d.enter(Clearing, v.Now)
		}
	})
}

// EndCleanup ends what BeginCleanup began.
func (s *Store) EndCleanup(failure error) error {
	return s.change(func(v View) {
		d := v.endedShutdown()
		if d == nil {
			return
		}
		if d.enter("", v.Now); failure != nil && d.Phase() == Clearing {
			d.Steps[len(d.Steps)-1].Error = strings.ReplaceAll(failure.Error(), "\n", "; ")
		}
	})
}

func (v View) endedShutdown() *Departure {
	if d := v.Current(); d != nil && d.Trigger == Shutdown && d.Outcome != "" {
		return d
	}
	return nil
}

// SetThread stores the Slack message under which the departure's Events go.
func (s *Store) SetThread(thread string) error {
	return s.change(func(v View) {
		if v.Departure != nil {
			v.Departure.Thread = thread
		}
	})
}
