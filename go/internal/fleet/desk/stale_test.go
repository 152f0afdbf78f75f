package desk_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/fleet/member"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle/state"
	"slipway/internal/simulation"
)

// killDaemonAt kills a node's daemon once it has accepted a request. Its successor finds no API server for a time.
func (f fleet) killDaemonAt(t *testing.T, m *simulation.Machine, word member.Word, outage time.Duration) {
	t.Helper()
	require.True(t, f.Until(time.Minute, func() bool {
		answer := m.View().LastAnswer()
		return answer.Word == string(word) && answer.Verdict == state.Accepted
	}))
	f.SetOutage(simulation.Refusing)
	m.Daemon().Kill()
	time.Sleep(outage)
	f.SetOutage(simulation.None)
}

func assertRefusedAsTooLate(t *testing.T, m *simulation.Machine) {
	t.Helper()
	answer := member.StatusOf(m.Node()).Answer
	assert.Equal(t, state.Refused, answer.Verdict)
	assert.Contains(t, answer.Error, "its daemon was restarted")
	assert.NotContains(t, m.Node().Annotations, member.RequestAnnotation)
	assert.Equal(t, 1, m.Boots())
}

func TestTheNextDaemonGoesOnWithAFreshPowerOff(t *testing.T) {
	onFleet(t, 0, 1, nil, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		down := f.desk.Down()
		f.killDaemonAt(t, m, member.PowerOff, 5*time.Second)
		require.NoError(t, down.Wait())
		assert.True(t, f.Until(time.Minute, func() bool { return m.Boots() == 2 }))
	})
}

func TestANodeThatMissedItsPowerOffStaysOnWhenTheClusterReturns(t *testing.T) {
	for _, outage := range []time.Duration{2 * time.Minute, 2 * time.Hour} {
		onFleet(t, 0, 1, nil, func(t *testing.T, f fleet) {
			m := f.nodes[0]
			f.API.AddPod("n0", "web")
			f.desk.Down()
			f.killDaemonAt(t, m, member.PowerOff, outage)
			time.Sleep(5 * time.Minute)
			assertRefusedAsTooLate(t, m)
			require.NoError(t, f.desk.Up().Wait())
			assert.False(t, m.Cordoned())
			assert.Equal(t, []string{"web"}, m.Pods())
		})
	}
}

func TestTheNextDaemonDoesNotCordonForADownThatHasGone(t *testing.T) {
	for _, outage := range []time.Duration{2 * time.Minute, 2 * time.Hour} {
		onFleet(t, 0, 1, nil, func(t *testing.T, f fleet) {
			m := f.nodes[0]
			m.Hang("before", true)
			down := f.desk.Down()
			require.True(t, f.Until(time.Minute, func() bool { return len(m.Commands()) > 0 }))
			down.Kill()
			m.Hang("before", false)
			f.killDaemonAt(t, m, member.Cordon, outage)
			time.Sleep(time.Minute)
			assertRefusedAsTooLate(t, m)
			assert.False(t, m.Cordoned())
			assert.Equal(t, []string{"before", "undo before"}, m.Commands())
		})
	}
}

func TestTheNextDaemonDoesNotRebootForARollThatHasGone(t *testing.T) {
	onFleet(t, 0, 1, func(o *simulation.Options) { o.Gates.Commands = []string{simulation.Gate} }, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		m.Break(simulation.Gate, true)
		roll := f.desk.Roll()
		time.Sleep(5 * time.Second)
		roll.Kill()
		m.Break(simulation.Gate, false)
		f.killDaemonAt(t, m, member.Reboot, time.Hour)
		time.Sleep(5 * time.Minute)
		assertRefusedAsTooLate(t, m)
	})
}

func TestARollThatLivesGoesOnAfterARestartLateInADrain(t *testing.T) {
	onFleet(t, 0, 1, nil, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		f.API.AddPod("n0", "db", kubetest.Blocked)
		roll := f.desk.Roll()
		require.True(t, f.Until(time.Minute, m.Cordoned))
		time.Sleep(5 * time.Second)
		m.Daemon().Suspend()
		time.Sleep(2 * member.RequestLife)
		f.API.Unblock("n0")
		m.Daemon().Kill()
		require.NoError(t, roll.Wait())
		assert.Equal(t, "next", m.Booted())
	})
}

func TestARollGivesUpOnADaemonThatIsKilledInEveryDrain(t *testing.T) {
	onFleet(t, 0, 1, nil, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		f.API.AddPod("n0", "db", kubetest.Blocked)
		roll := f.desk.Roll()
		for start := time.Now(); !roll.Ended() && time.Since(start) < 2*simulation.RollTimeout; {
			time.Sleep(20 * time.Second)
			m.Daemon().Kill()
		}
		require.True(t, roll.Ended())
		require.ErrorContains(t, roll.Wait(), "the roll stopped at Node n0")
		assert.Equal(t, 1, m.Boots())
	})
}
