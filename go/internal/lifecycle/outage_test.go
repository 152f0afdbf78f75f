package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/report"
	"slipway/internal/simulation"
)

func TestADrainOutlastsAPassingFailure(t *testing.T) {
	for _, outage := range []simulation.Outage{simulation.Refusing, simulation.Silent, simulation.Starting, simulation.NodeWrites} {
		onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
			w.API.AddPod("n1", "web")
			m.APIPatience = time.Minute
			drain := m.Run(lifecycle.Drain)
			require.True(t, w.Until(time.Second, func() bool { return len(m.Commands()) > 0 }))
			w.SetOutage(outage)
			time.Sleep(12 * time.Second)
			w.SetOutage(simulation.None)
			assert.NoError(t, drain.Wait(), outage)
			assert.Empty(t, m.Pods())
		})
	}
}

func TestOnlyAMachineThatIsGoingEvictsBeforeItsCordon(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		w.API.AddPod("n1", "web")
		w.SetOutage(simulation.NodeWrites)
		assert.ErrorContains(t, m.Run(lifecycle.Reboot).Wait(), "cordoning the Node")
		assert.Equal(t, []string{"web"}, m.Pods())

		m.Shutdown(simulation.Reboot)
		require.True(t, w.Until(15*time.Second, func() bool { return len(m.Pods()) == 0 }))
		w.API.AddPod("n1", "replacement") // The scheduler knows of no cordon.
		time.Sleep(5 * time.Second)
		w.SetOutage(simulation.None)
		require.True(t, w.Until(time.Minute, func() bool { return m.Boots() == 2 }))
		assert.Empty(t, m.Pods())
		assert.True(t, m.Cordoned())
		assert.Empty(t, report.Of(m.View()).Error)
	})
}

func TestASilentAPIServerDelaysAShutdownByNoMoreThanThePatience(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		w.SetOutage(simulation.Silent)
		m.Shutdown(simulation.Reboot)
		const boot = 3 * time.Second
		require.True(t, w.Until(m.APIPatience+boot, func() bool { return m.Boots() == 2 }))
		assert.Contains(t, report.Of(m.View()).Error, "the API server did not answer")
	})
}

func TestALeaveOutlastsAFailureBeforeItsFirstStep(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		leave := m.Run(lifecycle.Leave)
		time.Sleep(time.Nanosecond) // The command's own look at the Node is on its way.
		w.SetOutage(simulation.Starting)
		time.Sleep(5 * time.Second)
		w.SetOutage(simulation.None)
		assert.NoError(t, leave.Wait())
		assert.Nil(t, m.Node())
	})
}
