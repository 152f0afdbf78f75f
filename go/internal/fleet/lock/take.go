package lock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"slipway/internal/host/printable"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
)

// ControlPlaneGroup has one slot, and every control-plane node is in it, whatever it asks for.
const ControlPlaneGroup = "control-plane"

const (
	// maxQueue bounds each group's line, and so the ConfigMap. Later nodes wait for room in it.
	maxQueue = 256
	// A waiter looks every minPause for each round that is ahead of it, but at least every maxPause.
	minPause = 500 * time.Millisecond
	maxPause = 20 * time.Second
	// outsidePause is for those that have no place in the line.
	outsidePause = 2 * time.Minute
	// forfeit is how long a free slot may stay untaken before a waiter drops all that are ahead of it as dead.
	forfeit = 30 * time.Second
	// forfeitLooks more of its own looks come after that, so that a living waiter well ahead of it has acted first.
	forfeitLooks = 4
	// goneInterval is how often the first waiters ask whether the holders' Nodes exist.
	goneInterval = 10 * time.Second
)

// ErrPaused means that an operator has paused the fleet's reboots.
var ErrPaused = errors.New("reboots are paused for the whole fleet")

// PausedError is ErrPaused, with the reason.
func (r Record) PausedError() error {
	return fmt.Errorf("%w (%s)", ErrPaused, printable.Line(r.Paused))
}

// Claim is a node's wish for a slot.
type Claim struct {
	Node, Group string
	Slots       int
	Purpose     Purpose
	DeletesNode bool
	// DespitePause is for a machine that is going down anyway.
	DespitePause bool
	// AfterControlPlanes lets the reboots of control planes go first, and Alone waits for those of all other groups.
	AfterControlPlanes, Alone bool
	// Attempt is set for an unattended reboot, and Forgetful if the node knows of no departure before this boot.
	Attempt   string
	Forgetful bool
	// Waiting is told what is in the way whenever that changes.
	Waiting func(string)
	// Wanted is asked between each reading of the lock and the write that follows.
	Wanted func() bool
}

// waiter is what a node in line remembers between looks.
type waiter struct {
	Claim
	cluster kube.Cluster
	// read says that the lock has been readable, so that a refusal now will pass.
	read bool
	// queued says that the last look found us in the line.
	queued bool
	// idleHead is the waiter at the head of the line, which has left a slot untaken since idleSince by our own clock.
	idleHead  string
	idleSince time.Time
	checked   time.Time

	holders []Holder
	ahead   int
}

// Take waits for a slot, first come first served, until the context ends. A node that has one adds its purpose.
// Whatever the result, the node may be left in the line, or with a slot whose answer was lost.
func Take(ctx context.Context, cluster kube.Cluster, claim Claim) error {
	w := &waiter{Claim: claim, cluster: cluster}
	var said string
	for {
		record, err := w.look(ctx)
		switch obstacle := w.obstacle(err); {
		case err == nil && record.Paused != "" && !w.DespitePause:
			return record.PausedError()
		case err == nil && w.repeats(record):
			return ErrAttempted
		case err == nil && record.Holder(w.Node).Has(func(p Purpose) bool { return p == w.Purpose }):
			return nil
		case retry.IsPermanent(err):
			return err
		case obstacle != said && (ctx.Err() == nil || said == ""):
			said = obstacle
			w.Waiting(obstacle)
		}
		if err == nil && w.freeTheGone(ctx) {
			continue
		}
		if !retry.Sleep(ctx, wait.Jitter(w.pause(), 0.2)) {
			return fmt.Errorf("got no slot in the group %s: %s", w.Group, said)
		}
	}
}

func (w *waiter) look(ctx context.Context) (record Record, err error) {
	update := func() error {
		record, err = Update(ctx, w.cluster, w.move)
		return err
	}
	if w.read {
		err = update()
	} else if err = kube.Confirm(ctx, w.cluster, update); apierrors.IsNotFound(err) {
		err = retry.Permanent(err)
	}
	if err != nil {
		w.idleHead = "" // Nobody else could take the slot either.
		return record, err
	}
	w.read = true
	w.queued = slices.ContainsFunc(record.Queue, w.isOurs)
	return record, nil
}

func (w *waiter) isOurs(place Waiter) bool { return place.Node == w.Node && place.Group == w.Group }

// move takes a slot if it is our turn, and otherwise keeps our place in line.
func (w *waiter) move(r *Record) {
	if !w.Wanted() {
		return
	}
	if (r.Paused != "" && !w.DespitePause) || w.repeats(*r) {
		r.Dequeue(w.Node)
		return
	}
	if held := r.Holder(w.Node); held != nil {
		if w.holders, w.ahead = w.rivals(r), 0; len(w.holders) > 0 && !held.Has(Purpose.IsReboot) {
			return
		}
		held.add(w.Purpose)
		w.noteAttempt(r)
		held.DeletesNode = held.DeletesNode || w.DeletesNode
		r.Dequeue(w.Node)
		return
	}

	ourPlace := Waiter{Node: w.Node, Group: w.Group}
	if w.Purpose.Seconds > 0 {
		ourPlace.Request = w.Purpose.Request
	}
	if w.queued && !slices.ContainsFunc(r.Queue, w.isOurs) { // We were taken for dead, with all that were ahead of us.
		r.Queue = slices.Insert(r.Queue, 0, ourPlace)
	}
	free, ahead := w.survey(r)
	if w.abandoned(free, ahead) {
		r.Queue = slices.DeleteFunc(r.Queue, func(other Waiter) bool { return slices.Contains(ahead, other) })
		ahead = nil
	}
	if w.ahead = len(ahead); w.ahead < free {
		r.Dequeue(w.Node)
		holder := Holder{Node: w.Node, Group: w.Group, Slots: w.Slots, Since: time.Now().UTC().Truncate(time.Second), DeletesNode: w.DeletesNode}
		holder.add(w.Purpose)
		w.noteAttempt(r)
		r.Holders = append(r.Holders, holder)
	} else if !slices.ContainsFunc(r.Queue, w.isOurs) && w.ahead < maxQueue {
		r.Queue = append(r.Queue, ourPlace)
	}
}

// survey returns how many of our group's slots are free, and who is ahead of us in its line.
func (w *waiter) survey(r *Record) (free int, ahead []Waiter) {
	slots := w.Slots
	w.holders = slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool { return h.Group != w.Group })
	for _, holder := range w.holders {
		slots = min(slots, holder.Slots)
	}
	for _, other := range r.Queue {
		if w.isOurs(other) {
			break
		} else if other.Group == w.Group {
			ahead = append(ahead, other)
		}
	}
	free = slots - len(w.holders)
	if rivals := w.rivals(r); len(rivals) > 0 {
		w.holders, free = append(w.holders, rivals...), 0
	}
	if first := w.controlPlanesInLine(r); len(first) > 0 {
		// They may be waiting for any reboot, so a slot counts as left untaken only once there is none.
		if ahead, free = append(first, ahead...), min(free, len(first)); slices.ContainsFunc(r.Holders, isRebooting) {
			free = 0
		}
	}
	return free, ahead
}

func isRebooting(h Holder) bool { return h.Has(Purpose.IsReboot) }

// rivals returns the holders of other groups that we wait for.
func (w *waiter) rivals(r *Record) []Holder {
	return slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool {
		counts := w.Alone || (w.AfterControlPlanes && h.Group == ControlPlaneGroup)
		return !counts || h.Group == w.Group || h.Node == w.Node || !isRebooting(h)
	})
}

// controlPlanesInLine returns those that go before us. Behind a maintenance of their own they could wait for days.
func (w *waiter) controlPlanesInLine(r *Record) []Waiter {
	if !w.AfterControlPlanes || slices.ContainsFunc(r.Holders, func(h Holder) bool { return h.Group == ControlPlaneGroup }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(r.Queue), func(other Waiter) bool { return other.Group != ControlPlaneGroup || other.Node == w.Node })
}

// abandoned reports whether a slot has been free for so long that nobody ahead of us can be alive: each has had
// the time to take it, or to drop those ahead of itself. The further back we are, the longer we give them.
func (w *waiter) abandoned(free int, ahead []Waiter) bool {
	if free <= 0 || len(ahead) < free {
		w.idleHead = ""
		return false
	}
	if w.idleHead != ahead[0].Node {
		w.idleHead, w.idleSince = ahead[0].Node, time.Now()
	}
	return time.Since(w.idleSince) > forfeit+forfeitLooks*w.pause()
}

func (w *waiter) pause() time.Duration {
	if w.ahead >= maxQueue {
		return outsidePause
	}
	return min(minPause*time.Duration(1+w.ahead/w.Slots), maxPause)
}

func (w *waiter) obstacle(err error) string {
	if err != nil {
		return "the lock cannot be read or written at present: " + err.Error()
	}
	var holders []string
	for _, holder := range w.holders {
		holders = append(holders, holder.String())
	}
	if len(holders) == 0 {
		return fmt.Sprintf("%d waiting ahead", w.ahead)
	}
	return fmt.Sprintf("held by %s, with %d waiting ahead", strings.Join(holders, " and "), w.ahead)
}

// freeTheGone frees the slots of holders whose Node someone else has deleted, and reports whether it did. Those
// further back ask too, but seldom, since the first waiters may be dead.
func (w *waiter) freeTheGone(ctx context.Context) (freed bool) {
	interval := goneInterval
	if w.ahead > w.Slots {
		if interval *= time.Duration(w.ahead); w.checked.IsZero() {
			w.checked = time.Now()
		}
	}
	if time.Since(w.checked) < interval || w.ahead >= maxQueue {
		return false
	}
	w.checked = time.Now()
	for _, holder := range w.holders {
		if holder.DeletesNode {
			continue
		}
		if found, err := w.cluster.Lookup(ctx, holder.Node); err != nil || found.Node != nil {
			continue
		}
		_, err := Update(ctx, w.cluster, func(r *Record) {
			if now := r.Holder(holder.Node); now != nil && now.Since.Equal(holder.Since) && !now.DeletesNode {
				r.drop(holder.Node)
			}
		})
		if err == nil {
			freed = true
			slog.Warn(fmt.Sprintf("Freed the slot of Node %s, which no longer exists", holder.Node))
		}
	}
	return freed
}
