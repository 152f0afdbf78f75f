package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/fleet/lock"
	"slipway/internal/lifecycle/cordon"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

// releasedRebootLease is how long the cordon of a reboot by the first release stands, whose mark gives no time.
const releasedRebootLease = time.Hour

// adoptedStep is the position of a request that another machine carries out.
const adoptedStep = "adopted"

// Observe is told of the Node at each change. It makes a request of a mark that no stored one explains, so that
// this is undone like any other: one of the first release, of a desk, or from before the state was lost.
func (m *Machine) Observe(ctx context.Context, node *corev1.Node) error {
	view, err := m.Store.View()
	if err != nil {
		return err
	}
	m.seeVolumes(drain.Listed(node))
	if !node.Spec.Unschedulable {
		if err := m.answerUncordon(ctx, view); err != nil {
			return err
		}
	}
	mark, marked := cordon.Marked(node)
	if !marked || cordon.Stale(node) {
		_, err := m.Store.Withdraw("its cordon was lifted", func(r *state.Request) bool { return r.Step == adoptedStep })
		m.note(err)
	}
	explained := len(view.Find(func(r *state.Request) bool { return r.Owing(state.OwesCordon) })) > 0
	switch {
	case !marked:
	case cordon.Stale(node) && !view.Plan.Departing:
		_, err = cordon.Lift(ctx, m.Cluster, node)
	case cordon.Stale(node) || mark.Held() || view.Requests[mark.Request] != nil:
	case m.isLeased(mark) && slices.Contains(view.Forgotten, mark.Request):
		request := adopted(mark)
		request.Over = true
		m.note(m.Store.Add(request))
	case m.isLeased(mark) && (!explained || mark.Request != ""):
		lease := cmp.Or(time.Duration(mark.Seconds)*time.Second, releasedRebootLease)
		request := adopted(mark)
		request.Lasting, request.Expires, request.Step = true, view.Now+lease, adoptedStep
		request.Owes = append(request.Owes, state.OwesSlot)
		m.note(m.Store.Add(request))
	case !explained && !m.KeepCordon:
		request := adopted(mark)
		request.Over, request.Forced, request.BootID = true, true, cmp.Or(mark.BootID, "unknown")
		m.note(m.Store.Add(request))
	}
	return err
}

// adoptPurposes makes a request of each reboot in this boot that a desk has taken the slot for. Its shutdown may
// be the one that was called off, and under another's cordon it leaves no mark. It returns their IDs.
func (m *Machine) adoptPurposes(purposes []lock.Purpose) (ids []string) {
	view, _ := m.Store.View() // The return has read it.
	for _, purpose := range purposes {
		mark := cordon.Mark{Reason: state.Reboot, BootID: purpose.BootID, Request: purpose.Request}
		// A desk knows of no soft-reboot, so one that was adopted before the last may still be under way.
		if known := view.Requests[purpose.Request]; purpose.Seconds > 0 && m.isLeased(mark) && (known == nil || known.BootID != view.BootID) {
			request := adopted(mark)
			request.Lasting, request.Expires = true, view.Now+time.Duration(purpose.Seconds)*time.Second
			if request.Owes = []state.Debt{state.OwesSlot}; known != nil && known.Owing(state.OwesCordon) {
				request.Owes = append(request.Owes, state.OwesCordon)
			}
			m.note(m.Store.Add(request))
			ids = append(ids, request.ID)
		}
	}
	return ids
}

// isAnothers reports whether a mark is that of a desk's reboot which may still be under way, adopted or not.
func (m *Machine) isAnothers(mark cordon.Mark) bool {
	view, _ := m.Store.View() // The return has read it.
	request := view.Requests[mark.Request]
	return m.isLeased(mark) && mark.Request != "" && (request == nil || !request.Over) && !slices.Contains(view.Forgotten, mark.Request)
}

// namesThisBoot reports whether a mark was made in this boot. A desk knows of no soft-reboot.
func (m *Machine) namesThisBoot(mark cordon.Mark) bool {
	return slices.Contains([]string{m.Store.BootID, m.Boot.Kernel}, mark.BootID)
}

// isLeased reports whether a mark is that of a reboot which is still to come.
func (m *Machine) isLeased(mark cordon.Mark) bool {
	return mark.Reason == state.Reboot && m.namesThisBoot(mark)
}

// markedInEarlierBoot reports whether the cordon's mark names another boot than this machine's.
func (m *Machine) markedInEarlierBoot(node *corev1.Node) bool {
	mark, _ := cordon.Marked(node)
	return !m.elsewhere() && !m.namesThisBoot(mark)
}

func adopted(mark cordon.Mark) state.Request {
	return state.Request{
		ID: cmp.Or(strings.TrimSpace(mark.Request), state.ReleasedPrefix+newID()), Kind: state.Kind(mark.Reason),
		Traits: state.Traits{Trigger: mark.Reason}, Outcome: state.Clean, Owes: []state.Debt{state.OwesCordon},
	}
}
