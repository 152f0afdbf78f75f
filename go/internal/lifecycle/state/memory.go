package state

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"
)

// Memory is a Medium that ends with the process. Its zero value is an empty state.
type Memory struct {
	watchers watchers

	mutex sync.Mutex
	state State
	left  bool
	beats sync.Map
}

// Load implements Medium.
func (m *Memory) Load() (State, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.state.clone(), nil
}

// Update implements Medium.
func (m *Memory) Update(change func(*State)) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	changed := m.state.clone()
	if change(&changed); !reflect.DeepEqual(&changed, &m.state) {
		m.state = changed.clone()
		m.watchers.notify()
	}
	return nil
}

// Watch implements Medium.
func (m *Memory) Watch(ctx context.Context) <-chan struct{} { return m.watchers.add(ctx) }

// Own implements Medium.
func (m *Memory) Own(owner string, now time.Duration) (release func()) {
	m.beats.Store(owner, now)
	return func() { m.beats.Delete(owner) }
}

// Beat implements Medium.
func (m *Memory) Beat(owner string, now time.Duration) {
	if last, owned := m.beats.Load(owner); owned {
		m.beats.CompareAndSwap(owner, last, now)
	}
}

// LastBeat implements Medium.
func (m *Memory) LastBeat(owner string) (time.Duration, bool) {
	beat, owned := m.beats.Load(owner)
	last, _ := beat.(time.Duration)
	return last, owned
}

// HasLeft implements Medium.
func (m *Memory) HasLeft() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.left
}

// SetLeft implements Medium.
func (m *Memory) SetLeft(left bool) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.left = left
	return nil
}

func (s State) clone() State {
	s.Version = Version
	if s.Node != nil {
		s.Node = new(*s.Node)
		s.Node.Former = slices.Clone(s.Node.Former)
	}
	s.Lifecycle = s.Lifecycle.clone()
	s.Others = cloneMap(s.Others, Lifecycle.clone)
	return s
}

// clone shares the lists that no transition changes in place.
func (l Lifecycle) clone() Lifecycle {
	if l.Departure != nil {
		l.Departure = new(*l.Departure)
		l.Departure.Steps = slices.Clone(l.Departure.Steps)
	}
	l.Requests = cloneMap(l.Requests, func(r Request) Request {
		r.Owes = slices.Clone(r.Owes)
		return r
	})
	l.Hooks = cloneMap(l.Hooks, func(hook Hook) Hook { return hook })
	l.Problems, l.Announced = maps.Clone(l.Problems), maps.Clone(l.Announced)
	return l
}

func cloneMap[T any](from map[string]*T, clone func(T) T) map[string]*T {
	to := maps.Clone(from)
	for key, value := range to {
		to[key] = new(clone(*value))
	}
	return to
}
