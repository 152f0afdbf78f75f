package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"slipway/internal/fleet/gate"
	"slipway/internal/fleet/member"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/state"
)

const (
	// TogetherPatience is how long after the first node's boot the others are waited for.
	TogetherPatience = 10 * time.Minute
	// Each node looks at the others when its clock shows a multiple of this, so that all find the same, at once.
	togetherInterval = 5 * time.Second
)

// ErrTogether means that the return waits for other nodes, of which the Node's own watch does not tell.
var ErrTogether = errors.New("the cordon stays until the cluster's nodes can go back to work together")

// awaitOthers holds the cordon of `slipway-fleet down` until the other nodes are back too. The first to lift its own
// would get every pod that is pending.
func (s *settlement) awaitOthers(ctx context.Context) error {
	node, lift, debtors, err := s.dueCordon(ctx)
	if err != nil || !lift || !s.fromEarlierBoot(debtors) || s.by == operator {
		return err
	}
	if mark, ours := cordon.Ours(node); !ours || mark.Reason != state.Down || s.toldToResume() {
		return nil
	}
	if s.by != daemon {
		return fmt.Errorf("%w for the other nodes", ErrWaiting)
	}
	s.looked = false
	due := time.Now().Truncate(togetherInterval).Add(togetherInterval)
	for time.Now().Before(due) && retry.Sleep(ctx, min(time.Until(due), 100*time.Millisecond)) {
		if s.toldToResume() {
			return nil
		}
	}

	others, err := (&gate.Fleet{Cluster: s.Cluster}).Others(ctx)
	if errors.Is(err, gate.ErrUnchecked) {
		slog.Warn("Going back to work without the other nodes, since " + err.Error())
		return nil
	} else if err != nil {
		return err
	}
	var away []string
	firstBoot := s.Cluster.ServerTime().Add(-s.now())
	for _, other := range others {
		switch {
		case other.IsIgnored():
		case other.Mark.Reason != state.Down && isBackAtWork(other): // The pending pods have gone there.
			return nil
		case other.Mark.Reason != state.Down:
		case !other.IsReady() || other.InBoot(other.Mark.BootID):
			away = append(away, other.Name)
		case other.IsCurrent() && !other.Status.BootedAt.IsZero() && other.Status.BootedAt.Before(firstBoot):
			firstBoot = other.Status.BootedAt
		}
	}
	if len(away) == 0 || s.Cluster.ServerTime().After(firstBoot.Add(TogetherPatience)) {
		return nil
	}
	return fmt.Errorf("%w: %d are not back, such as %s: 'slipway-fleet up' ends the wait", ErrTogether, len(away), away[0])
}

func (m *Machine) toldToResume() bool {
	view, _ := m.Store.View() // The return has read it.
	last := view.LastAnswer()
	return last.Word == string(member.Resume) && last.Verdict == state.Done && last.BootID == view.BootID
}

// isBackAtWork reports whether a node that went down with the cluster takes pods again.
func isBackAtWork(m member.Member) bool {
	wentDown := m.IsCurrent() && (m.Status.Answer.Word == string(member.PowerOff) || m.Status.Answer.Word == string(member.Resume))
	return wentDown && m.IsReady() && !m.Cordoned
}
