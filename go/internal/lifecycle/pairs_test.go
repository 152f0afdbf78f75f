package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/daemon/notice"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
	"slipway/internal/simulation"
)

// effects are what a request that runs its course has done to a node, once all is quiet again.
type effects struct {
	cordoned, left, deleted, rebooted, maintained bool
}

func (e effects) with(other effects) effects {
	return effects{
		e.cordoned || other.cordoned, e.left || other.left, e.deleted || other.deleted,
		e.rebooted || other.rebooted, e.maintained || other.maintained,
	}
}

// way is one way of leaving. begin returns the command, if it is one.
type way struct {
	name    string
	begin   func(*simulation.Machine) *simulation.Process
	abandon func(*simulation.Machine, *simulation.Process)
	effects effects
	// keeps is what stays of it when it is abandoned in mid-drain.
	keeps effects
}

func command(kind state.Kind, done, keeps effects) way {
	return way{
		name: string(kind), effects: done, keeps: keeps,
		begin:   func(m *simulation.Machine) *simulation.Process { return m.Run(kind) },
		abandon: func(_ *simulation.Machine, p *simulation.Process) { p.Kill() },
	}
}

func warning(n notice.Notice, done effects) way {
	return way{
		name: n.ID, effects: done,
		begin: func(m *simulation.Machine) *simulation.Process {
			event := n
			event.ID, event.Due = fmt.Sprint(n.ID, " at ", m.Uptime()), m.Uptime()+simulation.DrainTimeout
			m.SetNotices(append(m.Notices(), event)...)
			return nil
		},
		abandon: func(m *simulation.Machine, _ *simulation.Process) { m.SetNotices() },
	}
}

var ways = []way{
	command(lifecycle.Drain, effects{cordoned: true}, effects{cordoned: true}),
	command(lifecycle.Reboot, effects{rebooted: true}, effects{}),
	command(lifecycle.Leave, effects{left: true, deleted: true}, effects{cordoned: true}),
	command(lifecycle.Maintenance, effects{maintained: true}, effects{maintained: true}),
	warning(notice.Notice{ID: "notice"}, effects{}),
	warning(notice.Notice{ID: "termination", Ends: true}, effects{deleted: true}),
	warning(notice.Notice{ID: "advice", Advice: true}, effects{}),
	{
		name: "shutdown", effects: effects{rebooted: true},
		begin:   func(m *simulation.Machine) *simulation.Process { m.Shutdown(simulation.Reboot); return nil },
		abandon: func(m *simulation.Machine, _ *simulation.Process) { m.CancelShutdown() },
	},
}

// everyPair runs a test for each ordered pair of ways, on a node with a pod that a budget holds.
func everyPair(t *testing.T, test func(t *testing.T, w *simulation.World, m *simulation.Machine, first, second way) effects) {
	for _, first := range ways {
		for _, second := range ways {
			t.Run(fmt.Sprint(first.name, " then ", second.name), func(t *testing.T) {
				simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
					m := w.AddNode("n1", simulation.Usual())
					w.API.AddPod("n1", "db", kubetest.Blocked)
					before := m.Node().UID

					want := test(t, w, m, first, second)
					w.Rest()
					got := effects{m.Cordoned(), m.HasLeft(), m.Node() == nil || m.Node().UID != before, m.Boots() > 1, m.Slot() != nil}
					want.cordoned = want.cordoned && !want.deleted // The cordon goes with the Node.
					assert.Equal(t, want, got)
				})
			})
		}
	}
}

func TestAnAbandonedRequestAddsNothingToTheNext(t *testing.T) {
	everyPair(t, func(t *testing.T, w *simulation.World, m *simulation.Machine, first, second way) effects {
		abandoned := first.begin(m)
		time.Sleep(3 * time.Second)
		first.abandon(m, abandoned)
		time.Sleep(1500 * time.Millisecond) // In which the daemon sees that a shutdown is off.

		next := second.begin(m)
		time.Sleep(2 * time.Second)
		require.Equal(t, []string{"db"}, m.Pods(), "the budget holds")
		w.API.Unblock("n1")
		if next != nil {
			assert.NoError(t, next.Wait())
		}
		time.Sleep(10 * time.Second)
		assert.Equal(t, second.name == "maintenance", len(m.Pods()) > 0)
		return second.effects.with(first.keeps)
	})
}

func TestTwoRequestsAtOnceEachGetWhatTheyAskedFor(t *testing.T) {
	everyPair(t, func(t *testing.T, w *simulation.World, m *simulation.Machine, first, second way) effects {
		commands := []*simulation.Process{first.begin(m)}
		time.Sleep(2 * time.Second)
		commands = append(commands, second.begin(m))
		time.Sleep(2 * time.Second)
		require.Equal(t, []string{"db"}, m.Pods(), "the budget holds")
		w.API.Unblock("n1")
		for _, command := range commands {
			if command != nil {
				assert.NoError(t, command.Wait())
			}
		}
		time.Sleep(10 * time.Second)
		if first.name != "maintenance" || second.name != "maintenance" {
			assert.Empty(t, m.Pods())
			assert.Equal(t, []string{"before", "after"}, m.Commands()[:2])
			// A notice that is still listed after a boot begins another.
			hooks := slices.DeleteFunc(slices.Clone(m.Commands()), func(command string) bool { return command != "before" })
			assert.LessOrEqual(t, len(hooks), m.Boots(), "they are one departure")
		}
		return first.effects.with(second.effects)
	})
}

func TestASuspendedCommandAddsNothingToTheNextRequest(t *testing.T) {
	everyPair(t, func(t *testing.T, w *simulation.World, m *simulation.Machine, first, second way) effects {
		suspended := first.begin(m)
		time.Sleep(3 * time.Second)
		if suspended == nil {
			first.abandon(m, nil)
			time.Sleep(1500 * time.Millisecond)
		} else {
			suspended.Suspend()
		}
		next := second.begin(m)
		w.API.Unblock("n1")
		if next != nil {
			assert.NoError(t, next.Wait())
		}
		time.Sleep(2 * state.Lease)
		if suspended != nil && !suspended.Ended() {
			suspended.Resume()
			assert.ErrorIs(t, suspended.Wait(), lifecycle.ErrCalledOff)
		}
		return second.effects.with(first.keeps)
	})
}
