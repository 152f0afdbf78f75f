package state

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Trigger is what started a departure.
type Trigger string

// The triggers.
const (
	Drain    Trigger = "drain"    // The command `slipway drain`.
	Reboot   Trigger = "reboot"   // The command `slipway reboot`, until the shutdown that it asks for.
	Down     Trigger = "down"     // The command `slipway-fleet down`, until the power-off that it asks for.
	Leave    Trigger = "leave"    // The command `slipway leave`.
	Notice   Trigger = "notice"   // A cloud provider's warning.
	Signal   Trigger = "signal"   // SIGTERM or SIGINT to a daemon that drains on them.
	Shutdown Trigger = "shutdown" // A shutdown or reboot.
)

// Summary is what a departure's requests add up to. Reports and the first release read it. Nothing here acts on it.
type Summary struct {
	Trigger Trigger `json:"trigger"`
	// Deadline is an uptime, so that setting the clock does not move it.
	Deadline time.Duration `json:"deadline"`
	Evict    bool          `json:"evict"`
	Delete   bool          `json:"delete"`
	// Hold says that an operator asked for the cordon, which then outlasts a reboot.
	Hold  bool `json:"hold,omitempty"`
	Hurry bool `json:"hurry,omitempty"`
	// ForGood says that an operator asked for the Node's deletion, and for kubelet to stay stopped.
	ForGood bool `json:"forGood,omitempty"`
	// Goal identifies the system that `slipway reboot --if-needed` reboots for.
	Goal string `json:"goal,omitempty"`
	// NoticeID and Ends describe the notice, if there was one: Ends says that the machine will not return.
	NoticeID string `json:"noticeID,omitempty"`
	Ends     bool   `json:"ends,omitempty"`
}

// Phase is a stage of a departure.
type Phase string

// The phases. The last is the work of `slipway clear-pods` at the end of a shutdown.
const (
	Locking   Phase = "lock"
	Hooking   Phase = "hooks"
	Cordoning Phase = "cordon"
	Delaying  Phase = "delay"
	Evicting  Phase = "evict"
	Detaching Phase = "volumes"
	Deleting  Phase = "delete"
	Clearing  Phase = "containers"
)

// Outcome is how a departure ended. It is empty until then.
type Outcome string

// The outcomes.
const (
	Clean     Outcome = "clean"
	Forced    Outcome = "forced" // Complete, but some pod was deleted against its budget.
	Failed    Outcome = "failed"
	Cancelled Outcome = "cancelled"
	// Interrupted means that its command ended, or was suspended for too long.
	Interrupted Outcome = "interrupted"
)

// Departure is the record of the last or current departure: all from a first request's hooks until no request
// stands. Its times, but for Began, are uptimes in the boot BootID.
type Departure struct {
	Summary
	BootID string        `json:"bootID"`
	Began  time.Time     `json:"began"`
	Start  time.Duration `json:"start"`
	// Seen is when the departure last made progress, or ended.
	Seen    time.Duration `json:"seen"`
	Steps   []Step        `json:"steps,omitempty"`
	Pods    []Pod         `json:"pods,omitempty"`
	Waiting []Wait        `json:"waiting,omitempty"`
	// APILost is the time spent so far on an API server that did not answer.
	APILost time.Duration `json:"apiLost,omitempty"`
	// NodeUID is the Node that the departure began with. No other is deleted.
	NodeUID types.UID `json:"nodeUID,omitempty"`
	// DeleteSent is stored before the request, whose answer can be lost.
	DeleteSent  bool `json:"deleteSent,omitempty"`
	NodeDeleted bool `json:"nodeDeleted,omitempty"`
	// Kept says why a Node that the plan would delete was rightly left.
	Kept    string  `json:"kept,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	Error   string  `json:"error,omitempty"`
	// Thread is the Slack message under which this departure's Events go.
	Thread string `json:"thread,omitempty"`
	// Stayed says that the machine did not leave after all.
	Stayed bool `json:"stayed,omitempty"`
	// HoldsSlot says that the node has a slot in the fleet lock, to be given back after its return.
	HoldsSlot bool `json:"holdsSlot,omitempty"`
}

// Step is the time spent in a phase. End is 0 until it is over.
type Step struct {
	Phase Phase         `json:"phase"`
	Start time.Duration `json:"start"`
	End   time.Duration `json:"end,omitempty"`
	Error string        `json:"error,omitempty"`
}

// Pod is what a drain did with one pod.
type Pod struct {
	Name string    `json:"name"` // namespace/name
	UID  types.UID `json:"uid"`
	// Stays is why the drain leaves the pod alone.
	Stays string `json:"stays,omitempty"`
	// Why it stays, where a later step must know: it would come back, it is stuck terminating, or it stops in place.
	Returns bool `json:"returns,omitempty"`
	Stuck   bool `json:"stuck,omitempty"`
	InPlace bool `json:"inPlace,omitempty"`
	// Note is what the pod loses by going.
	Note string `json:"note,omitempty"`
	// Blocker is what last kept it from going.
	Blocker string        `json:"blocker,omitempty"`
	Forced  bool          `json:"forced,omitempty"`
	Asked   time.Duration `json:"asked,omitempty"`
	Evicted time.Duration `json:"evicted,omitempty"`
	Gone    time.Duration `json:"gone,omitempty"`
}

// Wait is one thing that a departure waits for.
type Wait struct {
	Kind   string `json:"kind"` // pod, volume, gate, slot, hook, delay or api
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

func (w Wait) String() string { return w.Kind + " " + w.Name + " (" + w.Reason + ")" }

// Phase returns the latest phase.
func (d *Departure) Phase() Phase {
	if len(d.Steps) == 0 {
		return Cordoning
	}
	return d.Steps[len(d.Steps)-1].Phase
}

// enter ends the open step, if any, and begins a phase. An empty phase begins nothing.
func (d *Departure) enter(phase Phase, now time.Duration) {
	d.Seen = now
	if last := len(d.Steps) - 1; last >= 0 && d.Steps[last].End == 0 {
		if d.Steps[last].Phase == phase {
			return
		}
		d.Steps[last].End = now
	}
	if phase != "" {
		d.Steps = append(d.Steps, Step{Phase: phase, Start: now})
	}
}
