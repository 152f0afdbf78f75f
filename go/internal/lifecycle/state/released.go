package state

import (
	"fmt"
	"time"
)

// releasedRebootWait is how long a reboot that the first release asked for is expected.
const releasedRebootWait = 10 * time.Minute

// adoptReleased makes a request of a departure that the first release stored, or wrote over, in this boot.
// What an earlier boot left is found from the Node's mark and from the fleet lock.
func (l *Lifecycle) adoptReleased(name, bootID string) {
	l.Name = name
	d := l.Departure
	if d == nil || d.BootID != bootID || d.Stayed {
		return
	}
	forced := d.Trigger == Notice || d.Trigger == Signal || d.Trigger == Shutdown
	r := Request{
		ID: fmt.Sprint(ReleasedPrefix, int64(d.Start)), Kind: Kind(d.Trigger), BootID: bootID,
		Traits: Traits{Trigger: d.Trigger, Forced: forced, Lasting: forced},
		Start:  d.Start, Deadline: d.Deadline, Departure: d.Start,
		Evict: d.Evict, Delete: d.Delete && !d.ForGood, Hurry: d.Hurry, Goal: d.Goal, NoticeID: d.NoticeID, Ends: d.Ends,
		Outcome: d.Outcome, Error: d.Error, Finished: d.Seen, APILost: d.APILost,
		Owes: []Debt{OwesCordon},
	}
	if d.DeleteSent && !d.ForGood {
		r.owe(OwesNode)
	}
	if d.Trigger == Reboot || (d.Trigger == Shutdown && len(d.Steps) > 0 && d.Steps[0].Phase == Locking) {
		r.owe(OwesSlot)
	}
	switch {
	case forced:
	case d.Trigger == Reboot && d.Outcome == Clean:
		r.Lasting, r.Expires = true, d.Seen+releasedRebootWait
	case d.Outcome != "": // Its command has backed out, or its cordon is held.
		return
	default: // Its command may still be running.
		r.Seen, r.Exclusive = d.Seen, true
		r.Held, r.ForGood, r.Delete = d.Hold || d.ForGood, d.ForGood, d.Delete
		if r.Held {
			r.pay(OwesCordon)
		}
	}
	l.add(r)
}

// ReleasedPrefix begins the ID of a request that was rebuilt from the first release's traces.
const ReleasedPrefix = "released-"
