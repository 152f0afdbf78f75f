package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/report"
	"slipway/internal/simulation"
)

func TestAFailedHookStopsARebootAndIsUndone(t *testing.T) {
	for hook, want := range map[string][]string{
		"before": {"before", "undo before"},
		"after":  {"before", "after", "undo after", "undo before"},
	} {
		t.Run(hook, func(t *testing.T) {
			onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
				w.API.AddPod("n1", "web")
				m.Break(hook, true)
				assert.ErrorContains(t, m.Run(lifecycle.Reboot).Wait(), "the hook "+hook+" failed")
				requireBackedOut(t, w, m, 15*time.Second)
				assert.Equal(t, want, m.Commands())
				assert.Equal(t, hook == "before", len(m.Pods()) == 1)
			})
		})
	}
}

func TestAHookThatHangsStopsNoShutdown(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		w.API.AddPod("n1", "web")
		m.Hang("before", true)
		m.Shutdown(simulation.Reboot)
		require.True(t, w.Until(15*time.Second, func() bool { return m.Boots() == 2 }))
		assert.Empty(t, m.Pods())
		assert.Equal(t, []string{"before", "after"}, m.Commands())
		assert.Contains(t, m.Events(), "HookFailed")
		assert.Contains(t, report.Of(m.View()).Error, "the hook before failed")
	})
}

func TestAHookRunsOnceAcrossACrash(t *testing.T) {
	for name, hangs := range map[string]bool{"after it": false, "in it": true} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
				w.API.AddPod("n1", "db", kubetest.Blocked)
				m.Hang("before", hangs)
				m.Shutdown(simulation.Reboot)
				time.Sleep(2 * time.Second)
				m.Daemon().Kill()
				time.Sleep(3 * time.Second)
				w.API.Unblock("n1")
				w.Rest()
				assert.Equal(t, []string{"before", "after", "undo after", "undo before"}, m.Commands())
			})
		})
	}
}

func TestADrainsHooksStayInEffectUntilItsCordonIsLifted(t *testing.T) {
	for name, uncordon := range map[string]func(*simulation.Machine){
		"by us":      func(m *simulation.Machine) { m.Uncordon() },
		"by kubectl": func(m *simulation.Machine) { m.SetCordon(false) },
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, _ *simulation.World, m *simulation.Machine) {
				require.NoError(t, m.Run(lifecycle.Drain).Wait())
				time.Sleep(time.Hour)
				assert.Equal(t, []string{"before", "after"}, m.Commands())
				uncordon(m)
				time.Sleep(15 * time.Second)
				assert.Equal(t, []string{"before", "after", "undo after", "undo before"}, m.Commands())
			})
		})
	}
}

func TestAnUndoThatFailsHoldsTheSlotAndIsTriedAgain(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Break("undo before", true)
		require.NoError(t, m.Run(lifecycle.Reboot).Wait())
		time.Sleep(time.Minute)
		assert.Contains(t, m.Slot().Problem, "the undo of the hook before fails")
		m.Break("undo before", false)
		assert.True(t, w.Until(time.Minute, func() bool { return m.Slot() == nil }))
	})
}
