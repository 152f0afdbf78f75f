package state

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// The process that carries out a request is its owner, and shows every Heartbeat that it runs. After Stalled
// without that, the request loses its turn. After Lease, a command's request is over.
const (
	Heartbeat = time.Second
	Stalled   = 4 * time.Second
	Lease     = 30 * time.Second
)

// Kind names a way of leaving. Package lifecycle has the steps and the traits of each.
type Kind string

// Traits are all that anything may know of a request's kind.
type Traits struct {
	// Trigger is its name in reports and in the cordon's mark. A request without one is no departure.
	Trigger Trigger `json:"trigger,omitempty"`
	// Forced says that the machine goes at the deadline, whether or not it is drained.
	Forced bool `json:"forced,omitempty"`
	// Lasting says that it stands without its owner, until it is withdrawn or expires.
	Lasting bool `json:"lasting,omitempty"`
	// Held says that its cordon stays until an operator lifts it.
	Held bool `json:"held,omitempty"`
	// ForGood says that an operator asked for the Node's deletion, and for kubelet to stay stopped.
	ForGood bool `json:"forGood,omitempty"`
	// Abrupt says that the machine goes at once and as it is, so that no other request takes another step.
	Abrupt bool `json:"abrupt,omitempty"`
}

// Debt is something that a request may have changed, and that must be undone once it is over. It is stored
// before the change is made.
type Debt string

// The debts.
const (
	OwesPlace  Debt = "place"  // A place in the fleet lock's line.
	OwesSlot   Debt = "slot"   // A slot in the fleet lock.
	OwesCordon Debt = "cordon" // The cordon, and the exclusion from load balancers.
	OwesNode   Debt = "node"   // The deletion of the Node.

	OwesAnnouncement Debt = "announcement" // A desk's word to the node's daemon, on the Node.
)

// Request is one reason for a Node to leave. Its times are uptimes in the boot BootID.
type Request struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	Node string `json:"node"`
	Traits
	// Why is for people.
	Why    string `json:"why,omitempty"`
	BootID string `json:"bootID"`
	// Owner names the process that carries it out.
	Owner string `json:"owner,omitempty"`
	// Seen is the last sign of life of an owner from the first release, which has no name.
	Seen time.Duration `json:"seen,omitempty"`

	Start    time.Duration `json:"start"`
	Deadline time.Duration `json:"deadline"`
	// Timeout, if set, gives a new deadline when the departure begins, after the wait for a slot.
	Timeout time.Duration `json:"timeout,omitempty"`
	// StopBy, if set, is when the last container must have stopped, since the power goes soon after.
	StopBy time.Duration `json:"stopBy,omitempty"`
	// Expires, if set, ends a lasting request.
	Expires time.Duration `json:"expires,omitempty"`

	// Evict, Delete and Lock are the settings that switch steps on.
	Evict  bool `json:"evict,omitempty"`
	Delete bool `json:"delete,omitempty"`
	Lock   bool `json:"lock,omitempty"`
	Hurry  bool `json:"hurry,omitempty"`
	// Unattended says that it is made again and again, and so can wait for a better time.
	Unattended bool `json:"unattended,omitempty"`
	// Asked is the ID of the request on the Node that it carries out, if any.
	Asked string `json:"asked,omitempty"`
	// Goal identifies the system that a reboot is for, and NoticeID the provider's event.
	Goal     string `json:"goal,omitempty"`
	NoticeID string `json:"noticeID,omitempty"`
	// Ends says that the provider will not bring the machine back.
	Ends bool `json:"ends,omitempty"`
	// Exceptions are those of a reboot, which hold for the shutdown that it brings about too.
	Exceptions Exceptions `json:"exceptions,omitzero"`

	// Step is how far it has come, and Exclusive says that this step waits for its turn.
	Step      string `json:"step,omitempty"`
	Exclusive bool   `json:"exclusive,omitempty"`
	// Departure is the Start of the departure that it is part of, or 0 before that.
	Departure time.Duration `json:"departure,omitempty"`
	// Evicting is when it first began to evict.
	Evicting time.Duration `json:"evicting,omitempty"`
	// Waiting is what it waits for until it is part of a departure.
	Waiting []Wait `json:"waiting,omitempty"`
	Owes    []Debt `json:"owes,omitempty"`
	// APILost is the time spent so far on an API server that did not answer.
	APILost time.Duration `json:"apiLost,omitempty"`

	Outcome  Outcome       `json:"outcome,omitempty"`
	Error    string        `json:"error,omitempty"`
	Finished time.Duration `json:"finished,omitempty"`
	// Over says that it no longer stands. It stays stored until its debts are paid, and adds nothing to a plan.
	Over bool `json:"over,omitempty"`
	// Withdrawn is why it was called off, if it was.
	Withdrawn string `json:"withdrawn,omitempty"`
}

// Exceptions are the selectors of the pods that go last, stay, or stop in place.
type Exceptions struct {
	Last       []string `json:"last,omitempty"`
	Stay       []string `json:"stay,omitempty"`
	InPlace    []string `json:"inPlace,omitempty"`
	AllInPlace bool     `json:"allInPlace,omitempty"`
}

// Owing reports whether the request has a debt.
func (r *Request) Owing(debt Debt) bool { return slices.Contains(r.Owes, debt) }

func (r *Request) owe(debts ...Debt) {
	for _, debt := range debts {
		if !r.Owing(debt) {
			r.Owes = append(r.Owes, debt)
		}
	}
}

func (r *Request) pay(debts ...Debt) {
	r.Owes = slices.DeleteFunc(r.Owes, func(debt Debt) bool { return slices.Contains(debts, debt) })
}

// Find returns the requests that match, the oldest first.
func (l *Lifecycle) Find(match func(*Request) bool) []*Request {
	var found []*Request
	for request := range maps.Values(l.Requests) {
		if match(request) {
			found = append(found, request)
		}
	}
	slices.SortFunc(found, func(a, b *Request) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })
	return found
}

// Standing returns the requests that are not over, the oldest first.
func (l *Lifecycle) Standing() []*Request { return l.Find(func(r *Request) bool { return !r.Over }) }

// StandingOf returns the oldest request of a kind that is not over, or nil.
func (l *Lifecycle) StandingOf(kind Kind) *Request {
	if found := l.Find(func(r *Request) bool { return !r.Over && r.Kind == kind }); len(found) > 0 {
		return found[0]
	}
	return nil
}

// Debtors returns the requests that are over, and have a debt.
func (l *Lifecycle) Debtors(debt Debt) []*Request {
	return l.Find(func(r *Request) bool { return r.Over && r.Owing(debt) })
}

// recordOf returns the departure that a request is part of, or nil.
func (l *Lifecycle) recordOf(r *Request) *Departure {
	if d := l.Departure; d != nil && r.Departure == d.Start && r.BootID == d.BootID {
		return d
	}
	return nil
}

// members returns the standing requests of the recorded departure.
func (l *Lifecycle) members() []*Request {
	return l.Find(func(r *Request) bool { return !r.Over && l.recordOf(r) != nil })
}

func (l *Lifecycle) forget(r *Request) {
	const remembered = 4
	if delete(l.Requests, r.ID); r.Trigger == Reboot && r.Owner != "" && r.Departure != 0 {
		l.Forgotten = append(slices.Clone(l.Forgotten[max(len(l.Forgotten)+1-remembered, 0):]), r.ID)
	}
}

func (l *Lifecycle) add(r Request) {
	if l.Requests == nil {
		l.Requests = map[string]*Request{}
	}
	r.Node = l.Name
	l.Requests[r.ID] = &r
}
