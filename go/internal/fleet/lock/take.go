package lock

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"slipway/internal/host/pause"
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
	// forfeit is how long a waiter may leave a free slot untaken before the next one drops it as dead.
	forfeit = 30 * time.Second
	// goneInterval is how often the first waiters ask whether the holders' Nodes exist.
	goneInterval = 10 * time.Second
)

// ErrPaused means that an operator has paused the fleet's reboots.
var ErrPaused = errors.New("reboots are paused for the whole fleet")

// Claim is a node's wish for a slot.
type Claim struct {
	Holder
	// DespitePause is for a machine that is going down anyway.
	DespitePause bool
	// Waiting is told what is in the way whenever that changes.
	Waiting func(string)
}

// contest is what a waiter remembers between looks.
type contest struct {
	Claim
	client *kube.Client
	// idle is since when each waiter ahead could have taken a slot, by our own clock.
	idle    map[string]time.Time
	checked time.Time

	holders []Holder
	ahead   int
	queued  bool
}

// Take waits for a slot, first come first served, until the context ends. A node that has one keeps it.
func Take(ctx context.Context, client *kube.Client, claim Claim) error {
	c := &contest{Claim: claim, client: client}
	var said string
	for {
		record, err := Update(ctx, client, c.move)
		obstacle := c.obstacle(err)
		switch {
		case err == nil && record.Paused != "" && !c.DespitePause:
			return fmt.Errorf("%w (%s)", ErrPaused, record.Paused)
		case err == nil && record.Holder(c.Node) != nil:
			return nil
		case errors.Is(err, ErrUnusable):
			return err
		case obstacle != said && (ctx.Err() == nil || said == ""):
			said = obstacle
			c.Waiting(obstacle)
		}
		if err == nil && c.freeTheGone(ctx) {
			continue
		}
		if !pause.For(ctx, wait.Jitter(c.delay(), 0.2)) {
			return errors.Join(fmt.Errorf("got no slot in the group %s: %s", c.Group, said), c.withdraw(ctx))
		}
	}
}

// move takes a slot if it is our turn, and otherwise keeps our place in line.
func (c *contest) move(r *Record) {
	if r.Paused != "" && !c.DespitePause {
		r.dequeue(c.Node)
		return
	}
	if held := r.Holder(c.Node); held != nil {
		held.BootID, held.DeletesNode = c.BootID, held.DeletesNode || c.DeletesNode
		return
	}
	r.Queue = slices.DeleteFunc(r.Queue, func(w Waiter) bool { return w.Node == c.Node && w.Group != c.Group })
	slots := c.Slots
	c.holders = slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool { return h.Group != c.Group })
	for _, holder := range c.holders {
		slots = min(slots, holder.Slots)
	}
	free := slots - len(c.holders)

	idle := map[string]time.Time{}
	c.ahead, c.queued = 0, false
	for _, waiter := range slices.Clone(r.Queue) {
		if c.queued = waiter.Node == c.Node; c.queued {
			break
		} else if waiter.Group != c.Group {
			continue
		}
		if c.ahead < free {
			if idle[waiter.Node] = c.idle[waiter.Node]; idle[waiter.Node].IsZero() {
				idle[waiter.Node] = time.Now()
			} else if time.Since(idle[waiter.Node]) > forfeit {
				r.dequeue(waiter.Node)
				continue
			}
		}
		c.ahead++
	}
	c.idle = idle

	if c.ahead < free {
		r.dequeue(c.Node)
		c.Since = time.Now().UTC().Truncate(time.Second)
		r.Holders = append(r.Holders, c.Holder)
	} else if !c.queued && c.ahead < maxQueue {
		r.Queue, c.queued = append(r.Queue, Waiter{c.Node, c.Group}), true
	}
}

func (c *contest) delay() time.Duration {
	if c.ahead >= maxQueue {
		return outsidePause
	}
	return min(minPause*time.Duration(1+c.ahead/c.Slots), maxPause)
}

func (c *contest) obstacle(err error) string {
	if err != nil {
		return "the API server does not answer: " + err.Error()
	}
	var holders []string
	for _, holder := range c.holders {
		holders = append(holders, holder.String())
	}
	if len(holders) == 0 {
		return fmt.Sprintf("%d waiting ahead", c.ahead)
	}
	return fmt.Sprintf("held by %s, with %d waiting ahead", strings.Join(holders, " and "), c.ahead)
}

// freeTheGone frees the slots of holders whose Node someone else has deleted, and reports whether it did.
func (c *contest) freeTheGone(ctx context.Context) (freed bool) {
	if c.ahead > c.Slots || time.Since(c.checked) < goneInterval {
		return false
	}
	c.checked = time.Now()
	for _, holder := range c.holders {
		if holder.DeletesNode {
			continue
		}
		if seen, err := c.client.LookFor(ctx, holder.Node); err != nil || seen.Node != nil {
			continue
		}
		_, err := Update(ctx, c.client, func(r *Record) {
			if now := r.Holder(holder.Node); now != nil && *now == holder {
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

// withdraw leaves the line, and gives back a slot that a request whose answer was lost may have won.
func (c *contest) withdraw(ctx context.Context) error {
	if !c.queued && c.Since.IsZero() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_, err := Release(ctx, c.client, c.Node)
	return err
}
