package state

import (
	"cmp"
	"slices"
	"time"
)

// Plan is what the standing requests ask of the node. It is derived, and never stored.
type Plan struct {
	// Leader is the request whose turn it is to work on the Node. Each takes only steps of its own.
	Leader string
	// Working says that some process is carrying out the departure.
	Working bool
	// Departing says that the cordon and the hooks are still needed.
	Departing bool
	// ShuttingDown says that the machine is on its way down, and Warned that the provider will take it.
	ShuttingDown, Warned bool
	// Held says that an operator is asking for a cordon that outlasts a boot.
	Held bool
	// Deletes says that the Node's deletion is still to come.
	Deletes bool
	// Abrupt says that the machine is being powered off as it is.
	Abrupt bool
	// StopBy, if set, is the uptime at which the last container must have stopped.
	StopBy time.Duration
}

// PlanOf derives the plan from the requests, and from which of them have an owner that runs.
//
// A machine that is going anyway comes first, the earliest deadline first. The others go in their order.
func PlanOf(requests []*Request, running func(*Request) bool) Plan {
	var plan Plan
	var contenders []*Request
	for _, r := range requests {
		if r.Over {
			continue
		}
		working := r.Outcome == "" && running(r)
		plan.Working = plan.Working || (working && r.Departure != 0)
		plan.Departing = plan.Departing || r.Departure != 0 || r.Owing(OwesCordon)
		plan.ShuttingDown = plan.ShuttingDown || r.Trigger == Shutdown
		plan.Warned = plan.Warned || (r.Trigger == Notice && r.Forced)
		plan.Held = plan.Held || (working && r.Held && !r.ForGood)
		plan.Deletes = plan.Deletes || (working && r.Delete)
		plan.Abrupt = plan.Abrupt || r.Abrupt
		if r.StopBy != 0 {
			plan.StopBy = min(cmp.Or(plan.StopBy, r.StopBy), r.StopBy)
		}
		if working && r.Exclusive {
			contenders = append(contenders, r)
		}
	}
	if len(contenders) > 0 {
		plan.Leader = slices.MinFunc(contenders, func(a, b *Request) int {
			return cmp.Or(cmp.Compare(a.due(), b.due()), cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID))
		}).ID
	}
	return plan
}

// due is when the machine goes because of the request. For one by choice that is never.
func (r *Request) due() time.Duration {
	if r.Forced {
		return r.Deadline
	}
	return 1<<63 - 1
}

// precedence orders the triggers. A departure with several is reported by the last of them.
var precedence = []Trigger{Drain, Down, Reboot, Leave, Notice, Signal, Shutdown}

// summarise writes into the departure's record what its standing requests add up to.
func (l *Lifecycle) summarise() {
	members := l.members()
	if len(members) == 0 {
		return
	}
	d := l.Departure
	top := slices.MaxFunc(members, func(a, b *Request) int {
		return cmp.Compare(slices.Index(precedence, a.Trigger), slices.Index(precedence, b.Trigger))
	})
	// The goal and the notice are needed in the next boot, when their requests are over.
	summary := Summary{Trigger: top.Trigger, Deadline: top.Deadline, Goal: d.Goal, NoticeID: d.NoticeID}
	var unfinished []*Request
	for _, r := range members {
		summary.Evict = summary.Evict || r.Evict
		summary.Delete = summary.Delete || r.Delete
		summary.Hurry = summary.Hurry || r.Hurry
		summary.Hold = summary.Hold || (r.Held && !r.ForGood)
		summary.ForGood = summary.ForGood || r.ForGood
		summary.Ends = summary.Ends || r.Ends
		summary.Goal = cmp.Or(r.Goal, summary.Goal)
		if r.Forced {
			summary.NoticeID = cmp.Or(r.NoticeID, summary.NoticeID)
		}
		if r.Outcome == "" {
			unfinished = append(unfinished, r)
		}
	}
	d.Summary, d.APILost = summary, top.APILost

	switch {
	case top.Outcome == Failed:
		d.conclude(top)
	case len(unfinished) > 0:
		d.Deadline = slices.MinFunc(unfinished, func(a, b *Request) int { return cmp.Compare(a.due(), b.due()) }).Deadline
		d.Outcome, d.Error = "", ""
	default:
		d.conclude(slices.MaxFunc(members, func(a, b *Request) int { return cmp.Compare(a.Finished, b.Finished) }))
	}
}

// conclude gives the departure a request's result.
func (d *Departure) conclude(r *Request) {
	if d.Outcome == "" && r.Outcome != Interrupted { // An interrupted step stays unfinished.
		d.enter("", max(d.Seen, r.Finished))
	}
	if d.Outcome, d.Error = r.Outcome, r.Error; r.Outcome == Cancelled {
		d.Waiting = nil
	}
}
