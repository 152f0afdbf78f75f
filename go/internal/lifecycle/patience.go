package lifecycle

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

const (
	// After quiet without an answer, the API server is asked for a sign of life. After silent, it counts as lost.
	quiet  = 2 * time.Second
	silent = 4 * time.Second
	// saveInterval is how often a departure stores that it lives, so that a report can say when the power was cut.
	saveInterval = 2 * time.Second

	// ClearPatience is the part of a shutdown's patience that is left for the question whether the Node
	// was deleted. Outside a shutdown that question gets no more, unless the node is leaving for good.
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

// watchAPI runs beside the steps, and returns an error when the API server has been lost for too long.
func (r *run) watchAPI(ctx context.Context) error {
	var probes sync.WaitGroup
	defer probes.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var cause atomic.Pointer[error]
	lost, began := r.request.APILost, time.Now()
	probed, saved, counted := began, began, began
	for retry.Sleep(ctx, superviseInterval) {
		now, contact := time.Now(), r.Cluster.LastContact()
		silence := min(now.Sub(contact), now.Sub(began))
		if min(silence, now.Sub(probed)) > quiet {
			probed = now
			probes.Go(func() {
				if _, err := r.Cluster.Lookup(ctx, r.name()); err != nil && ctx.Err() == nil {
					cause.Store(&err)
				}
			})
		}
		if silence > silent {
			// No more than a silence takes to notice, in case it is this process that was suspended.
			lost += min(silence, now.Sub(counted), silent+superviseInterval)
			counted = now
		}

		giveUp := lost >= r.patience() && !r.sequence.outlastsAPI
		if giveUp || now.Sub(saved) >= saveInterval {
			saved = now
			r.note(r.Store.LoseAPI(r.id, lost))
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

// retry repeats a part of a step until it works, cannot work, or has had its time.
func (r *run) retry(ctx context.Context, limit time.Duration, what string, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, max(limit, time.Second))
	defer cancel()
	err := retry.Do(ctx, retry.Backoff(10*time.Millisecond, time.Second), func(ctx context.Context) error {
		err := kube.Confirm(ctx, r.Cluster, func() error { return attempt(ctx) })
		if err != nil && ctx.Err() == nil && !retry.IsPermanent(err) && !apierrors.IsConflict(err) {
			r.wait([]state.Wait{{Kind: "api", Name: "server", Reason: what + ": " + err.Error()}})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}
