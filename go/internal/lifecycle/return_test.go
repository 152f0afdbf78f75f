package lifecycle_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/internal/daemon/notice"
	"slipway/internal/fleet/member"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
	"slipway/internal/simulation"
)

// onNode runs a test on one node with the usual options, and lets the referee see it come to rest.
func onNode(t *testing.T, test func(*testing.T, *simulation.World, *simulation.Machine)) {
	t.Helper()
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		test(t, w, w.AddNode("n1", simulation.Usual()))
		w.Rest()
	})
}

func requireBackedOut(t *testing.T, w *simulation.World, m *simulation.Machine, within time.Duration) {
	t.Helper()
	require.True(t, w.Until(within, func() bool { return !m.Cordoned() && m.Slot() == nil }))
	assert.Equal(t, 1, m.Boots())
}

func TestARebootThatEndsEarlyIsUndone(t *testing.T) {
	for name, end := range map[string]func(*simulation.World, *simulation.Machine, *simulation.Process){
		"by its deadline": func(*simulation.World, *simulation.Machine, *simulation.Process) {},
		"by Ctrl-C":       func(_ *simulation.World, _ *simulation.Machine, p *simulation.Process) { p.Interrupt() },
		"by SIGKILL":      func(_ *simulation.World, _ *simulation.Machine, p *simulation.Process) { p.Kill() },
		"by an uncordon":  func(_ *simulation.World, m *simulation.Machine, _ *simulation.Process) { m.SetCordon(false) },
		"by our uncordon": func(_ *simulation.World, m *simulation.Machine, _ *simulation.Process) { m.Uncordon() },
		"by a reboot command that fails": func(w *simulation.World, m *simulation.Machine, _ *simulation.Process) {
			m.Break(simulation.RebootCommand, true)
			w.API.Unblock("n1")
		},
		"by a reboot command that hangs": func(w *simulation.World, m *simulation.Machine, _ *simulation.Process) {
			m.Hang(simulation.RebootCommand, true)
			w.API.Unblock("n1")
		},
		"by an outage that outlasts its back-out": func(w *simulation.World, _ *simulation.Machine, p *simulation.Process) {
			w.SetOutage(simulation.Silent)
			_ = p.Wait()
			time.Sleep(time.Hour)
			w.SetOutage(simulation.None)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
				w.API.AddPod("n1", "db", kubetest.Blocked)
				reboot := m.Run(lifecycle.Reboot)
				require.True(t, w.Until(time.Minute, m.Cordoned))
				time.Sleep(time.Second)
				end(w, m, reboot)
				assert.Error(t, reboot.Wait())
				requireBackedOut(t, w, m, 15*time.Second)
				assert.Equal(t, "undo before", m.Commands()[len(m.Commands())-1])
			})
		})
	}
}

func TestWithoutADaemonTheNextCommandUndoesAKilledOne(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		options := simulation.Usual()
		options.NoDaemon = true
		m := w.AddNode("n1", options)
		w.API.AddPod("n1", "db", kubetest.Blocked)
		reboot := m.Run(lifecycle.Reboot)
		time.Sleep(5 * time.Second)
		reboot.Kill()
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"cordon", "slot"}, report.StatusOf(m.View()).Undoing)
		require.NoError(t, m.BackOutFor(m).Wait())
		requireBackedOut(t, w, m, 0)
		assert.Equal(t, "idle", report.StatusOf(m.View()).State)
	})
}

func TestARebootThatNeverComesIsUndoneInTheEnd(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		options := simulation.Usual()
		options.RebootCommand = "true"
		m := w.AddNode("n1", options)
		require.NoError(t, m.Run(lifecycle.Reboot).Wait())
		time.Sleep(time.Minute)
		assert.True(t, m.Cordoned())
		assert.NotNil(t, m.Slot())
		requireBackedOut(t, w, m, 2*time.Minute)
	})
}

func TestTheReturnTakesItsStepsInOrder(t *testing.T) {
	for name, ending := range map[string]simulation.Ending{"reboot": simulation.Reboot, "soft-reboot": simulation.SoftReboot} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
				outcome := func() state.Outcome { return report.Of(m.View()).Outcome }
				m.Break(simulation.Check, true)
				m.Break(simulation.Health, true)
				m.Shutdown(ending)
				require.True(t, w.Until(time.Minute, func() bool { return m.Boots() == 2 }))
				time.Sleep(time.Second)
				assert.Equal(t, report.Returning, outcome())
				assert.Equal(t, []string{"before", "after"}, m.Commands(), "kubelet has not reported yet")

				time.Sleep(time.Minute)
				assert.Equal(t, []string{"before", "after", "undo after"}, m.Commands())
				assert.True(t, m.Cordoned())
				assert.Contains(t, m.Slot().Problem, `the uncordon check "check" fails`)
				assert.Equal(t, report.Unhealthy, outcome())

				m.Break(simulation.Check, false)
				time.Sleep(time.Minute)
				assert.Equal(t, []string{"before", "after", "undo after", "undo before"}, m.Commands())
				assert.False(t, m.Cordoned())
				assert.Equal(t, `the health command "health" fails: exit status 1`, m.Slot().Problem)
				assert.Equal(t, report.Unhealthy, outcome())

				m.Break(simulation.Health, false)
				time.Sleep(5 * time.Second)
				assert.Nil(t, m.Slot())
				assert.Equal(t, state.Clean, outcome())
				assert.Equal(t, []string{"ReturnBlocked", "Uncordoned", "ReturnBlocked"}, m.Events()[len(m.Events())-3:])
			})
		})
	}
}

func TestAnUnhealthyNodeKeepsItsSlotWhateverIsRunOnIt(t *testing.T) {
	for name, run := range map[string]func(*simulation.Machine){
		"a reboot that backs out": func(m *simulation.Machine) {
			m.Break(simulation.RebootCommand, true)
			_ = m.Run(lifecycle.Reboot).Wait()
		},
		"a drain and an uncordon": func(m *simulation.Machine) {
			_ = m.Run(lifecycle.Drain).Wait()
			_ = m.Uncordon().Wait()
		},
		"a shutdown that is cancelled": func(m *simulation.Machine) {
			m.Hang("before", true)
			m.Shutdown(simulation.Reboot)
			time.Sleep(2 * time.Second)
			m.CancelShutdown()
		},
		"a poweroff": func(m *simulation.Machine) { m.Shutdown(simulation.PowerOff) },
	} {
		for _, failing := range []string{simulation.Check, simulation.Health} {
			t.Run(name+", with a failing "+failing, func(t *testing.T) {
				onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
					m.Break(failing, true)
					require.NoError(t, m.Run(lifecycle.Reboot).Wait())
					time.Sleep(time.Minute)
					run(m)
					assert.False(t, w.Until(2*time.Minute, func() bool { return m.Slot() == nil }))
				})
			})
		}
	}
}

func TestANodeWhoseSlotIsReleasedIsUnhealthyForAsLongAsItsCheckFails(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Break(simulation.Health, true)
		require.NoError(t, m.Run(lifecycle.Reboot).Wait())
		time.Sleep(time.Minute)
		m.Release()
		time.Sleep(time.Minute)
		assert.Equal(t, member.Unhealthy, member.StatusOf(m.Node()).Activity)
		assert.Equal(t, report.Unhealthy, report.Of(m.View()).Outcome)

		m.Break(simulation.Health, false)
		time.Sleep(time.Minute)
		assert.Equal(t, member.Idle, member.StatusOf(m.Node()).Activity)
		assert.Equal(t, state.Clean, report.Of(m.View()).Outcome)
	})
}

// A desk marks a cordon with the boot that kubelet last reported, which may be the one before.
func TestACordonThatNamesAnEarlierBootWaitsForTheChecksWhoeverOwesIt(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Break(simulation.Check, true)
		m.SetNotices(notice.Notice{ID: "maintenance", Due: m.Uptime() + 10*time.Minute})
		require.True(t, w.Until(time.Minute, m.Cordoned))
		time.Sleep(5 * time.Second)
		w.API.EditNode("n1", func(node *corev1.Node) {
			node.Annotations["slipway/cordon"] = `{"reason": "reboot", "bootID": "earlier", "request": "desk"}`
		})
		m.SetNotices()
		time.Sleep(time.Minute)
		assert.True(t, m.Cordoned())

		m.Break(simulation.Check, false)
		assert.True(t, w.Until(time.Minute, func() bool { return !m.Cordoned() }))
	})
}

func TestAJoinThatIsKilledHalfWayIsFinished(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		require.NoError(t, m.Run(lifecycle.Leave).Wait())
		m.Hang(simulation.RestartCall, true)
		join := m.Join()
		require.True(t, w.Until(time.Second, func() bool { return !m.HasLeft() }))
		join.Kill()
		m.Hang(simulation.RestartCall, false)
		assert.True(t, w.Until(time.Minute, func() bool { return m.Node() != nil }))
	})
}

func TestAPoweroffGivesItsSlotBackAsItGoes(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Shutdown(simulation.PowerOff)
		require.True(t, w.Until(time.Minute, func() bool { return m.Slot() != nil }))
		require.True(t, w.Until(time.Minute, func() bool { return m.Slot() == nil }))
		assert.Equal(t, 1, m.Boots())
	})
}

func TestADesksRebootIsFinishedOrUndoneByTheNodesOwnDaemon(t *testing.T) {
	t.Run("finished", func(t *testing.T) {
		onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
			w.API.AddPod("n1", "db", kubetest.Blocked)
			reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
			time.Sleep(20 * time.Second)
			w.API.Unblock("n1")
			require.NoError(t, reboot.Wait())
			w.Rest()
			assert.Equal(t, 2, m.Boots())
		})
	})
	t.Run("undone", func(t *testing.T) {
		onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
			w.API.AddPod("n1", "db", kubetest.Blocked)
			reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
			time.Sleep(5 * time.Second)
			reboot.Kill()
			requireBackedOut(t, w, m, 5*time.Minute)
		})
	})
}

func TestStatusShowsAWaitForASlot(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		require.NoError(t, w.AddNode("n2", simulation.Usual()).Run(lifecycle.Maintenance).Wait())
		reboot := m.Run(lifecycle.Reboot)
		time.Sleep(10 * time.Second)
		assert.Regexp(t, `^Leaving \(reboot\): phase lock, 1m20s left\n  waiting for slot workers: held by n2`, report.StatusOf(m.View()).String())
		assert.Equal(t, report.None, report.Of(m.View()).Outcome)

		reboot.Kill()
		assert.True(t, w.Until(3*time.Second, func() bool { return len(w.Lock().Queue) == 0 }))
	})
}

func TestAPowerOffThatNeverBeganDoesNotHoldAShutdownForEver(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		m.Hang(simulation.PowerOffCall, true)
		powerOff := m.PowerOff()
		time.Sleep(time.Second)
		powerOff.Kill()
		time.Sleep(10 * time.Second)
		m.Shutdown(simulation.Reboot)
		assert.True(t, w.Until(simulation.DrainTimeout, func() bool { return m.Boots() == 2 }))
	})
}

func TestAPlaceInLineIsGivenUpWhenItsHeirNeverWrote(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		holder := w.AddNode("n2", simulation.Usual())
		require.NoError(t, holder.Run(lifecycle.Maintenance).Wait())
		first := m.Run(lifecycle.Maintenance)
		time.Sleep(time.Second)
		heir := m.Run(lifecycle.Maintenance)
		for len(m.View().Find(func(r *state.Request) bool { return r.Owing(state.OwesPlace) })) < 2 {
			time.Sleep(time.Microsecond)
		}
		heir.Suspend()
		first.Interrupt()
		time.Sleep(time.Second)
		heir.Interrupt()
		heir.Resume()
		assert.True(t, w.Until(time.Minute, func() bool { return len(w.Lock().Queue) == 0 }))
	})
}

func TestASlotForMaintenanceOutlastsTheDeletionAtAShutdown(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		options := simulation.Usual()
		options.Delete = "true"
		m := w.AddNode("n1", options)
		require.NoError(t, m.Run(lifecycle.Maintenance).Wait())
		assert.True(t, m.Slot().DeletesNode)
	})
}
