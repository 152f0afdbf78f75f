package state

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
)

// Hook is an operator's command that has run or begun to, and whose undo is due after the node's return.
type Hook struct {
	Name    string        `json:"name"`
	When    string        `json:"when"`
	Undo    string        `json:"undo,omitempty"`
	Timeout time.Duration `json:"timeout"`
	// Order counts the hooks as they were run. They are undone in reverse.
	Order   int     `json:"order"`
	Trigger Trigger `json:"trigger"`
	// BootID and Departure identify the departure that ran it. It is part of none once its undo has begun.
	BootID    string        `json:"bootID"`
	Departure time.Duration `json:"departure,omitempty"`
	// Owner is running it or its undo, until the uptime Until at the latest.
	Owner string        `json:"owner,omitempty"`
	Until time.Duration `json:"until,omitempty"`
	Done  bool          `json:"done,omitempty"`
	Error string        `json:"error,omitempty"`
}

var (
	// ErrHookBusy means that another process is running the hook or its undo.
	ErrHookBusy = errors.New("another process is running it")
	// ErrOver means that the request no longer stands.
	ErrOver = errors.New("the request is over")
)

func (s *Store) busy(v View, hook *Hook) bool {
	if hook.Owner == "" || hook.BootID != v.BootID || v.Now > hook.Until {
		return false
	}
	_, owned := s.LastBeat(hook.Owner)
	return owned
}

// BeginHook reports whether a request is to run a hook now, and stores that it does. A hook that is in effect in
// this boot is not run again. Nor is one that this departure has begun: the refusal is then why it failed.
func (s *Store) BeginHook(id string, hook Hook) (run bool, refusal, err error) {
	refusal = ErrOver
	err = s.standing(id, func(v View, r *Request) {
		switch last := v.Hooks[hook.Name]; {
		case last == nil:
		case s.busy(v, last):
			refusal = ErrHookBusy
			return
		case last.Done && last.BootID == v.BootID:
			refusal = nil
			return
		case last.BootID == v.BootID && last.Departure == r.Departure:
			refusal = errors.New(cmp.Or(last.Error, "it was cut short by the end of the process that ran it"))
			return
		}
		hook.Trigger, hook.BootID, hook.Departure = r.Trigger, v.BootID, r.Departure
		hook.Owner, hook.Until = r.Owner, v.Now+hook.Timeout
		v.addHook(hook)
		run, refusal = true, nil
	})
	return run, refusal, err
}

func (l *Lifecycle) addHook(hook Hook) {
	for _, earlier := range l.Hooks {
		hook.Order = max(hook.Order, earlier.Order+1)
	}
	if l.Hooks == nil {
		l.Hooks = map[string]*Hook{}
	}
	l.Hooks[hook.Name] = &hook
}

// EndHook stores how a hook ended. One that was undone while its owner was suspended is due to be undone again.
func (s *Store) EndHook(ran Hook, owner string, failure error) error {
	return s.change(func(v View) {
		hook := v.Hooks[ran.Name]
		if hook == nil {
			ran.BootID = v.BootID
			v.addHook(ran)
		}
		if hook == nil || hook.Owner != owner {
			return
		}
		if hook.Owner, hook.Done = "", failure == nil; failure != nil {
			hook.Error = failure.Error()
		}
	})
}

// HooksToUndo returns the stored hooks of one point in the sequence, the last one first.
func (l *Lifecycle) HooksToUndo(when string) []*Hook {
	hooks := slices.DeleteFunc(slices.Collect(maps.Values(l.Hooks)), func(hook *Hook) bool { return hook.When != when })
	slices.SortFunc(hooks, func(a, b *Hook) int { return cmp.Compare(b.Order, a.Order) })
	return hooks
}

// BeginUndo reports whether an owner is to run a hook's undo now, and stores that it does.
func (s *Store) BeginUndo(name, owner string, timeout time.Duration) (run bool, refusal, err error) {
	err = s.change(func(v View) {
		switch hook := v.Hooks[name]; {
		case hook == nil || v.Plan.Departing:
		case s.busy(v, hook):
			refusal = ErrHookBusy
		default:
			hook.Owner, hook.Until, hook.BootID = owner, v.Now+timeout, v.BootID
			hook.Done, hook.Departure, run = false, 0, true
		}
	})
	return run, refusal, err
}

// EndUndo forgets a hook whose undo has worked. One that failed is tried again.
func (s *Store) EndUndo(name, owner string, worked bool) error {
	return s.change(func(v View) {
		switch hook := v.Hooks[name]; {
		case hook == nil || hook.Owner != owner:
		case worked:
			delete(v.Hooks, name)
		default:
			hook.Owner = ""
		}
	})
}
