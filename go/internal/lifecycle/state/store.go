package state

import (
	"context"
	"maps"
	"slices"
	"time"

	"slipway/internal/host/boot"
)

// Medium is where the state is kept, and where owners show that they run. Only a Store calls Update.
type Medium interface {
	Load() (State, error)
	// Update changes the state, with no other change in between.
	Update(change func(*State)) error
	// Watch tells of changes until the context ends.
	Watch(ctx context.Context) <-chan struct{}

	// Own shows that an owner exists, until the release or the end of its process.
	Own(owner string, now time.Duration) (release func())
	Beat(owner string, now time.Duration)
	// LastBeat reports false if the owner has ended.
	LastBeat(owner string) (time.Duration, bool)

	// HasLeft reports whether `slipway leave` has taken the machine out of the cluster.
	HasLeft() bool
	// SetLeft keeps kubelet from starting, or lets it start again.
	SetLeft(left bool) error
}

// Place says whether a Node is the machine that we run on.
type Place int

// The places.
const (
	Unknown Place = iota
	Here
	Elsewhere
)

// Scope is the Node and the boot that a Store is about.
type Scope struct {
	Node   string
	Place  Place
	BootID string
	Clock  boot.Clock
}

// Store reads and changes one Node's lifecycle.
type Store struct {
	Medium
	Scope
}

// View is the state at one moment, with the requests that have lapsed by then marked as over.
type View struct {
	// Record is the Node as which this machine was last seen.
	Record *Node
	*Lifecycle
	Plan   Plan
	BootID string
	Now    time.Duration
	// Untidy says that something has lapsed which the stored state does not show yet.
	Untidy bool
}

// View reads the state.
func (s *Store) View() (View, error) {
	stored, err := s.Load()
	return s.view(&stored), err
}

func (s *Store) view(stored *State) View {
	v := View{Record: stored.Node, Lifecycle: stored.lifecycleOf(s.Scope), BootID: s.BootID, Now: s.Clock()}
	running := map[string]bool{}
	for _, r := range v.Find(func(*Request) bool { return true }) {
		silence, owned := s.silence(r, v.Now)
		running[r.ID] = owned && silence <= Stalled
		switch {
		case r.Over && (owned || len(r.Owes) > 0):
			continue
		case r.Over || r.Kind == "": // Without a kind it is the rest of one, from a write that had failed.
			v.forget(r)
		case r.BootID != s.BootID:
			r.Over = true
		case r.Lasting && r.Expires != 0 && v.Now > r.Expires && (r.Abrupt || !v.shuttingDown()):
			r.Withdrawn = "the machine did not go in time"
			v.end(r, Cancelled, v.Now)
		case !r.Lasting && (!owned || silence > Lease):
			v.end(r, Interrupted, 0)
		default:
			continue
		}
		v.Untidy = true
	}
	v.Plan = PlanOf(slices.Collect(maps.Values(v.Requests)), func(r *Request) bool { return running[r.ID] })
	return v
}

func (v View) shuttingDown() bool {
	return len(v.Find(func(r *Request) bool { return !r.Over && r.BootID == v.BootID && r.Trigger == Shutdown && !r.Abrupt })) > 0
}

// silence returns for how long a request's owner has shown no sign of life, or false if it has ended.
func (s *Store) silence(r *Request, now time.Duration) (time.Duration, bool) {
	if r.BootID != s.BootID {
		return 0, false
	}
	if r.Owner == "" {
		return now - r.Seen, r.Seen != 0 && now-r.Seen <= Lease
	}
	beat, owned := s.LastBeat(r.Owner)
	return now - beat, owned
}

// change applies a transition to the state as it is now.
func (s *Store) change(transition func(View)) error {
	return s.Update(func(stored *State) {
		v := s.view(stored)
		transition(v)
		v.summarise()
	})
}

// Current returns the departure that began in this boot and was not called off, or nil.
func (v View) Current() *Departure {
	if d := v.Departure; d != nil && d.BootID == v.BootID && !d.Stayed {
		return d
	}
	return nil
}

// Problem returns what a step of the return has found wrong in this boot, if anything.
func (v View) Problem(step string) string {
	if problem := v.Problems[step]; problem.BootID == v.BootID {
		return problem.Message
	}
	return ""
}

// AllProblems returns what keeps the node from returning in this boot.
func (v View) AllProblems() (messages []string) {
	for _, step := range slices.Sorted(maps.Keys(v.Problems)) {
		if message := v.Problem(step); message != "" {
			messages = append(messages, message)
		}
	}
	return messages
}

// UpdateRecord changes the record of this machine's Node, which may be nil.
func (s *Store) UpdateRecord(change func(*Node) *Node) error {
	return s.Update(func(stored *State) { stored.Node = change(stored.Node) })
}
