package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/daemon"
	"slipway/internal/daemon/notice"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/report"
	"slipway/internal/simulation"
)

// withBlockedPod runs a test on a node whose pod a budget holds, and lets the referee see it come to rest.
func withBlockedPod(t *testing.T, test func(*testing.T, *simulation.World, *simulation.Machine)) {
	t.Helper()
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.AddPod("n1", "db", kubetest.Blocked)
		test(t, w, m)
		w.Rest()
	})
}

func TestAShutdownThatIsCancelledInSilenceIsUndoneAndTheNextOneDrains(t *testing.T) {
	withBlockedPod(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Shutdown(simulation.Reboot)
		time.Sleep(5 * time.Second)
		m.CancelShutdown()
		assert.True(t, w.Until(3*time.Second, func() bool { return !m.Cordoned() && m.Slot() == nil }))
		time.Sleep(time.Hour)
		assert.Equal(t, []string{"db"}, m.Pods())

		m.Shutdown(simulation.Reboot)
		require.True(t, w.Until(time.Minute, func() bool { return m.Boots() == 2 }))
		assert.Empty(t, m.Pods())
	})
}

func TestCancellingTheShutdownOfARebootUndoesThatToo(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		reboot := m.Run(lifecycle.Reboot)
		require.True(t, w.Until(time.Minute, func() bool { return len(m.Commands()) == 3 }))
		w.API.AddPod("n1", "late", kubetest.Blocked) // So the shutdown has something to wait for.
		m.Disturb()
		require.NoError(t, reboot.Wait())
		time.Sleep(2 * time.Second)
		m.CancelShutdown()
		assert.True(t, w.Until(3*time.Second, func() bool { return !m.Cordoned() && m.Slot() == nil }))
	})
}

func TestARestartOfTheDaemonEvictsNothingAndEndsNoDeparture(t *testing.T) {
	withBlockedPod(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Daemon().Interrupt()
		time.Sleep(5 * time.Second)
		assert.False(t, m.Cordoned())

		m.SetNotices(notice.Notice{ID: "maintenance", Due: m.Uptime() + time.Minute})
		time.Sleep(5 * time.Second)
		m.Daemon().Kill()
		assert.False(t, w.Until(40*time.Second, func() bool { return !m.Cordoned() || len(m.Pods()) == 0 }))
		assert.True(t, w.Until(15*time.Second, func() bool { return len(m.Pods()) == 0 }))
	})
}

func TestAdviceKeepsBudgetsEndsByItselfAndIsFollowedOnce(t *testing.T) {
	withBlockedPod(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		w.API.AddPod("n1", "web")
		m.SetNotices(notice.Notice{ID: "rebalance 1", Advice: true})
		time.Sleep(5 * time.Second)
		assert.True(t, m.Cordoned())
		require.True(t, w.Until(2*simulation.DrainTimeout, func() bool { return !m.Cordoned() }))
		m.Daemon().Kill()
		assert.False(t, w.Until(5*time.Minute, m.Cordoned))
		assert.Equal(t, []string{"db"}, m.Pods())

		m.SetNotices(notice.Notice{ID: "rebalance 2", Advice: true})
		assert.True(t, w.Until(time.Second, m.Cordoned))
	})
}

func TestAdviceLendsNoDeadlineToANotice(t *testing.T) {
	withBlockedPod(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.SetNotices(notice.Notice{ID: "rebalance", Advice: true}, notice.Notice{ID: "stop", Due: m.Uptime() + 5*time.Minute})
		assert.False(t, w.Until(4*time.Minute, func() bool { return len(m.Pods()) == 0 }))
		assert.True(t, w.Until(time.Minute, func() bool { return len(m.Pods()) == 0 }))
	})
}

func TestOnlyATimeThatTheProviderNamesPostponesADeadline(t *testing.T) {
	for name, untimed := range map[string]bool{"named": false, "estimated": true} {
		t.Run(name, func(t *testing.T) {
			withBlockedPod(t, func(t *testing.T, _ *simulation.World, m *simulation.Machine) {
				m.SetNotices(notice.Notice{ID: "event", Due: m.Uptime() + time.Minute, Untimed: untimed})
				time.Sleep(10 * time.Second)
				m.SetNotices(notice.Notice{ID: "event", Due: m.Uptime() + 10*time.Minute, Untimed: untimed})
				time.Sleep(5 * time.Minute)
				assert.Equal(t, untimed, len(m.Pods()) == 0)
			})
		})
	}
}

func TestAnEventThatHasBegunUnannouncedDrainsOnlyAMachineThatEnds(t *testing.T) {
	for _, ends := range []bool{false, true} {
		withBlockedPod(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
			m.SetNotices(notice.Notice{ID: "event", Due: m.Uptime(), Unannounced: true, Ends: ends})
			assert.Equal(t, ends, w.Until(time.Minute, m.Cordoned))
		})
	}
}

func TestAMachineThatStaysAfterItsNodeWasDeletedRegistersAgain(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		m.SetNotices(notice.Notice{ID: "terminate", Due: m.Uptime() + time.Minute, Ends: true})
		require.True(t, w.Until(10*time.Second, func() bool { return m.Node() == nil }))
		m.SetNotices()
		assert.True(t, w.Until(5*time.Second, func() bool { return m.Node() != nil }))
	})
}

func TestAShutdownWaitsForTheDeletionThatANoticeAsksFor(t *testing.T) {
	withBlockedPod(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		require.Equal(t, daemon.DeleteTerminating, m.Delete)
		m.SetNotices(notice.Notice{ID: "terminate", Due: m.Uptime() + 10*time.Minute, Ends: true})
		m.Shutdown(simulation.PowerOff)
		require.True(t, w.Until(time.Minute, func() bool { return m.Node() == nil }))
		assert.Equal(t, 1, m.Boots())
		time.Sleep(time.Second)
		assert.True(t, report.Of(m.View()).NodeDeleted)
	})
}

func TestAnIdleDaemonOnlyWatches(t *testing.T) {
	withBlockedPod(t, func(t *testing.T, w *simulation.World, _ *simulation.Machine) {
		before := w.Requests()
		time.Sleep(20 * time.Minute)
		assert.Equal(t, before, w.Requests())
	})
}

func TestAnUncordonAfterTheDrainIsAnswered(t *testing.T) {
	for _, advice := range []bool{false, true} {
		simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
			m := w.AddNode("n1", simulation.Usual())
			m.SetNotices(notice.Notice{ID: "event", Due: m.Uptime() + 10*time.Minute, Advice: advice})
			time.Sleep(5 * time.Second)
			m.SetCordon(false)
			w.API.AddPod("n1", "late")
			time.Sleep(5 * time.Second)
			assert.Equal(t, !advice, m.Cordoned())
			assert.Equal(t, !advice, len(m.Pods()) == 0)
			assert.Equal(t, advice, len(m.View().Hooks) == 0)
		})
	}
}
