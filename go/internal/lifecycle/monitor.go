package lifecycle

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"slipway/internal/host/boot"
	"slipway/internal/host/pause"
	"slipway/internal/lifecycle/state"
)

const (
	// After quiet without an answer, the API server is asked for a sign of life. After silent, it counts as lost.
	quiet  = 2 * time.Second
	silent = 4 * time.Second

	// ClearPatience is the part of a shutdown's patience that is left for the question whether the Node
	// was deleted. Outside a shutdown that question gets no more.
	ClearPatience = 3 * time.Second
	// exitReserve is the part in which the daemon sends its last Events and exits.
	exitReserve = 2 * time.Second
)

// patience is the departure's share of APIPatience.
func (m *Machine) patience() time.Duration {
	return max(m.APIPatience-ClearPatience-exitReserve, m.APIPatience/2)
}

// PatienceLeft returns what a departure, which may be nil, has left of a shutdown's patience.
func PatienceLeft(d *state.Departure, patience time.Duration) time.Duration {
	if d != nil && d.APILost > 0 {
		patience -= d.APILost + exitReserve
	}
	return max(patience, ClearPatience)
}

// monitor runs beside an attempt, and returns the reason to end it: a new plan, or a lost API server.
func (a *attempt) monitor(ctx context.Context, lost time.Duration) error {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var cause atomic.Pointer[error]
	began := boot.Uptime()
	counted, probed := began, began
	for ctx.Err() == nil {
		pause.For(ctx, 5*pollInterval)
		d := a.current()
		if d == nil {
			return errReplanned
		}

		now, contact := boot.Uptime(), began
		client, err := a.Connect()
		if err != nil {
			cause.Store(&err)
		} else if contact = max(contact, client.LastContact()); now > max(contact, probed)+quiet {
			probed = now
			probes.Go(func() {
				if _, err := client.Look(ctx); err != nil && ctx.Err() == nil {
					cause.Store(&err)
				}
			})
		}
		if now > contact+silent {
			lost, counted = lost+now-max(contact, counted), now
		}

		// A notice leaves nothing else to do with its time than to keep trying.
		giveUp := lost >= a.patience() && a.plan.Trigger != state.Notice
		if giveUp || now > d.Seen+state.Heartbeat {
			a.save(func(d *state.Departure) { d.APILost = lost })
		}
		if giveUp {
			err := fmt.Errorf("the API server did not answer for %s", lost.Round(time.Second))
			if last := cause.Load(); last != nil {
				err = fmt.Errorf("%w: %w", err, *last)
			}
			return err
		}
	}
	return nil
}
