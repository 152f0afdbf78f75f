package lifecycle_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/internal/daemon/notice"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/simulation"
)

func TestADeskThatIsKilledBeforeItsCordonLeavesNothingInTheLock(t *testing.T) {
	for name, meanwhile := range map[string]func(*simulation.Machine){
		"in one boot":   func(*simulation.Machine) {},
		"across a boot": func(m *simulation.Machine) { m.Shutdown(simulation.SoftReboot) },
		"across a Node": func(m *simulation.Machine) { m.DeleteNode(); m.StartKubelet() },
	} {
		for _, withSlot := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", with a slot: ", withSlot), func(t *testing.T) {
				onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
					holder := w.AddNode("n2", simulation.Usual())
					require.NoError(t, holder.Run(lifecycle.Maintenance).Wait())
					reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
					time.Sleep(2 * time.Second)
					meanwhile(m)
					time.Sleep(40 * time.Second)
					if withSlot {
						holder.Release()
						for m.Slot() == nil {
							time.Sleep(time.Millisecond)
						}
					}
					reboot.Kill()
					require.False(t, m.Cordoned())
					isLeft := func() bool { return m.Slot() != nil || len(w.Lock().Queue) > 0 }
					require.True(t, isLeft())
					assert.True(t, w.Until(5*time.Minute, func() bool { return !isLeft() }))
				})
			})
		}
	}
}

func TestARebootThatLosesItsSlotInMidDrainDoesNotGoWithout(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		other := w.AddNode("n2", simulation.Usual())
		w.API.AddPod("n1", "db", kubetest.Blocked)
		reboot := m.Run(lifecycle.Reboot)
		time.Sleep(time.Second)
		maintenance := other.Run(lifecycle.Maintenance)
		m.SetNotices(notice.Notice{ID: "end", What: "termination", Ends: true, Due: m.Uptime() + time.Minute})
		reboot.Suspend()
		w.API.Unblock("n1")
		require.NoError(t, maintenance.Wait(), "the slot of a Node that is deleted is freed")
		reboot.Resume()
		assert.Error(t, reboot.Wait())
		assert.NotContains(t, m.Commands(), simulation.RebootCommand)
	})
}

func TestARebootThatWaitsForAnotherSlotLooksAtTheNodeAgain(t *testing.T) {
	for _, uncordoned := range []bool{false, true} {
		onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
			other := w.AddNode("n2", simulation.Usual())
			w.API.AddPod("n1", "db", kubetest.Blocked)
			reboot := m.Run(lifecycle.Reboot)
			time.Sleep(time.Second)
			m.Release()
			require.NoError(t, other.Run(lifecycle.Maintenance).Wait())
			w.API.Unblock("n1")
			time.Sleep(5 * time.Second)
			require.False(t, reboot.Ended())

			if uncordoned {
				m.SetCordon(false)
			}
			w.API.AddPod("n1", "late")
			other.Release()
			if uncordoned {
				assert.ErrorIs(t, reboot.Wait(), lifecycle.ErrUncordoned)
				assert.Equal(t, []string{"late"}, m.Pods())
			} else {
				assert.NoError(t, reboot.Wait())
				assert.Empty(t, m.Pods())
			}
		})
	}
}

func TestTheEndOfAnAnnouncementLeavesAnothersPlaceInLine(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		holder, first, desk := w.AddNode("n2", simulation.Usual()), w.AddNode("n3", simulation.Usual()), w.AddDesk()
		require.NoError(t, holder.Run(lifecycle.Maintenance).Wait())
		require.Error(t, desk.RunFor(m, lifecycle.Reboot).Wait())
		time.Sleep(2 * time.Minute)
		require.NotEmpty(t, m.View().Announced)

		first.Run(lifecycle.Maintenance)
		time.Sleep(time.Second)
		desk.RunFor(m, lifecycle.Maintenance)
		time.Sleep(80 * time.Second)
		require.Empty(t, m.View().Announced)
		require.Len(t, w.Lock().Queue, 2)
		assert.Equal(t, "n3", w.Lock().Queue[0].Node)
	})
}

func TestASlotForMaintenanceOutlastsALeaveDuringItsWait(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		other := w.AddNode("n2", simulation.Usual())
		require.NoError(t, other.Run(lifecycle.Maintenance).Wait())
		take := m.Run(lifecycle.Maintenance)
		time.Sleep(time.Second)
		require.NoError(t, m.Run(lifecycle.Leave).Wait())
		other.Release()
		require.NoError(t, take.Wait())
		assert.Error(t, other.Run(lifecycle.Maintenance).Wait())
		assert.NotNil(t, m.Slot())
	})
}

func TestAnAnnouncementOutlastsALeaveThatTheDaemonMissed(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		require.NoError(t, w.AddNode("n2", simulation.Usual()).Run(lifecycle.Maintenance).Wait())
		m.Daemon().Suspend()
		reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
		time.Sleep(time.Second)
		reboot.Kill()
		require.NoError(t, m.Run(lifecycle.Leave).Wait())
		m.Daemon().Kill()
		require.NotEmpty(t, w.Lock().Queue)
		assert.True(t, w.Until(5*time.Minute, func() bool { return len(w.Lock().Queue) == 0 }))
	})
}

func TestAKilledDesksSlotIsFreedUnderAnothersCordon(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		require.NoError(t, m.Run(lifecycle.Drain).Wait())
		time.Sleep(5 * time.Second)
		m.Daemon().Suspend()
		m.Hang(simulation.RebootCommand, true)
		reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
		time.Sleep(2 * time.Second)
		reboot.Kill()
		m.Daemon().Kill()
		require.NotNil(t, m.Slot())
		assert.True(t, w.Until(30*time.Minute, func() bool { return m.Slot() == nil }))
	})
}

func TestAKilledDeskLeavesNothingWhenItsAnnouncementGoesWithTheNode(t *testing.T) {
	for name, waits := range map[string]bool{"its slot": false, "its place in line": true} {
		t.Run(name, func(t *testing.T) {
			onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
				if waits {
					require.NoError(t, w.AddNode("n2", simulation.Usual()).Run(lifecycle.Maintenance).Wait())
				}
				isLeft := func() bool { return m.Slot() != nil || len(w.Lock().Queue) > 0 }
				w.API.AddPod("n1", "db", kubetest.Blocked)
				m.Daemon().Suspend()
				reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
				time.Sleep(2 * time.Second)
				reboot.Kill()
				m.DeleteNode()
				m.Daemon().Kill()
				time.Sleep(10 * time.Second)
				m.StartKubelet()
				require.True(t, isLeft())
				assert.True(t, w.Until(40*time.Minute, func() bool { return !isLeft() }))
			})
		})
	}
}

func TestADeskThatWaitsPastItsAnnouncementIsStillLookedAfter(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		holder := w.AddNode("n2", simulation.Usual())
		require.NoError(t, holder.Run(lifecycle.Maintenance).Wait())
		require.NoError(t, m.Run(lifecycle.Drain).Wait())
		m.Hang(simulation.RebootCommand, true)
		reboot := w.AddDesk().RunFor(m, lifecycle.Reboot)
		time.Sleep(2 * time.Second)
		announcement := lifecycle.AnnouncementPrefix + w.Lock().Queue[0].Request
		w.API.EditNode("n1", func(node *corev1.Node) { node.Annotations[announcement] = time.Now().Format(time.RFC3339) })
		time.Sleep(20 * time.Second)

		holder.Release()
		require.True(t, w.Until(time.Minute, func() bool { return m.Slot() != nil }))
		reboot.Kill()
		assert.True(t, w.Until(40*time.Minute, func() bool { return m.Slot() == nil }))
	})
}

func TestASlotThatNamesTheBootBeforeIsFreedIfItsRebootNeverComes(t *testing.T) {
	onNode(t, func(t *testing.T, w *simulation.World, m *simulation.Machine) {
		desk := w.AddDesk()
		w.API.AddPod("n1", "db", kubetest.Blocked)
		m.Hang(simulation.RebootCommand, true)
		m.PowerCut()
		require.True(t, w.Until(time.Minute, func() bool { return m.Boots() == 2 }))
		time.Sleep(time.Second)
		reboot := desk.RunFor(m, lifecycle.Reboot)
		require.True(t, w.Until(time.Minute, m.Cordoned))
		require.Equal(t, "n1-boot-1", m.Slot().Purposes[0].BootID)
		w.API.Unblock("n1")
		require.True(t, w.Until(time.Minute, func() bool { return slices.Contains(m.Commands(), simulation.RebootCommand) }))
		reboot.Kill()
		assert.True(t, w.Until(30*time.Minute, func() bool { return m.Slot() == nil }))
		assert.Equal(t, 2, m.Boots())
	})
}
