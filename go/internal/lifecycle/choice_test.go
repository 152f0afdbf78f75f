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
	"slipway/internal/lifecycle/drain"
	"slipway/internal/simulation"
)

// tickFor runs the timer once for each drain timeout, on a node that the scheduler refills. It returns how many ticks
// cordoned the node, and how many evicted the new pod.
func tickFor(t *testing.T, w *simulation.World, m *simulation.Machine, ticks int) (cordoned, emptied int) {
	for i := range ticks {
		if !slices.Contains(m.Pods(), "web") {
			w.API.AddPod("n1", "web")
		}
		tick := m.Tick()
		require.Error(t, tick.Wait(), fmt.Sprint("tick ", i))
		if tick.Result.Departure != 0 {
			cordoned++
		}
		if time.Sleep(simulation.DrainTimeout); !slices.Contains(m.Pods(), "web") {
			emptied++
		}
		require.False(t, m.Cordoned())
		require.Nil(t, m.Slot())
	}
	return cordoned, emptied
}

func TestAPermanentBudgetCostsTheOtherPodsEverLess(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.AddPod("n1", "db", kubetest.Blocked)
		cordoned, emptied := tickFor(t, w, m, 30)
		assert.Equal(t, []int{5, 1}, []int{cordoned, emptied})
		cordoned, emptied = tickFor(t, w, m, 114) // The rest of a day, with the usual times.
		assert.Equal(t, []int{5, 2}, []int{cordoned, emptied})

		w.API.Unblock("n1")
		assert.NoError(t, m.Tick().Wait())
		w.Rest()
	})
}

func TestOneBlockerThatRemainsIsEnoughToSpareTheOthers(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.AddPod("n1", "db", kubetest.Blocked)
		w.API.AddPod("n1", "cache", kubetest.Blocked)
		w.API.AddPod("n1", "job", func(pod *kubetest.Pod) {
			pod.Stop, pod.Spec.TerminationGracePeriodSeconds = simulation.DrainTimeout*3/2, new(int64(1800))
		})
		_, emptied := tickFor(t, w, m, 1)
		require.Equal(t, 1, emptied)

		w.API.AddPod("n1", "job")
		w.API.AddPod("n1", "cache")
		_, emptied = tickFor(t, w, m, 25)
		assert.Zero(t, emptied)
		assert.Equal(t, []string{"cache", "db", "job", "web"}, m.Pods())
	})
}

func TestAVolumeThatIsNeverReleasedCostsTheOtherPodsOnce(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = []corev1.UniqueVolumeName{"data"} })
		cordoned, emptied := tickFor(t, w, m, 60)
		assert.Equal(t, []int{1, 1}, []int{cordoned, emptied})
		assert.ErrorContains(t, m.Run(lifecycle.Reboot).Wait(), "would again wait for volume data (still mounted)")

		w.API.EditNode("n1", func(node *corev1.Node) { node.Status.VolumesInUse = nil })
		assert.NoError(t, m.Tick().Wait())
		w.Rest()
	})
}

func TestAnUncordonEndsTheDelayAtOnce(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		options := simulation.Usual()
		options.DrainDelay, options.Hooks = 10*time.Second, nil
		m := w.AddNode("n1", options)
		w.API.AddPod("n1", "web")
		began := time.Now()
		time.AfterFunc(2*time.Second, func() { w.API.SetCordon("n1", false) })
		require.ErrorIs(t, m.Run(lifecycle.Reboot).Wait(), lifecycle.ErrUncordoned)
		assert.Less(t, time.Since(began), 4*time.Second)
		w.Rest()
		assert.Equal(t, []string{"web"}, m.Pods())
	})
}

func TestAShutdownSparesWhatItsRebootHasSparedAndNoLaterOneDoes(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.AddPod("n1", "db", kubetest.Blocked)
		require.NoError(t, m.RebootInPlace().Wait())
		w.Rest()
		assert.Equal(t, []string{"db"}, m.Pods())

		m.Break(simulation.RebootCommand, true)
		require.Error(t, m.RebootInPlace().Wait())
		m.Shutdown(simulation.Reboot)
		w.Rest()
		assert.Empty(t, m.Pods())
	})
}

func TestARebootThatFailsAfterItsDrainBacksOffToo(t *testing.T) {
	for _, broken := range []string{"after", simulation.RebootCommand} {
		simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
			m := w.AddNode("n1", simulation.Usual())
			m.Break(broken, true)
			_, emptied := tickFor(t, w, m, 30)
			assert.Equal(t, 5, emptied)
		})
	}
}

func TestAPodThatIsSlowToStopIsWaitedForBeforeOthersAreEvictedAgain(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.AddPod("n1", "db", func(pod *kubetest.Pod) {
			pod.Stop, pod.Spec.TerminationGracePeriodSeconds = 10*time.Minute, new(int64(1800))
		})
		_, emptied := tickFor(t, w, m, 10)
		assert.Equal(t, 1, emptied)
		w.Until(time.Hour, func() bool { return !slices.Contains(m.Pods(), "db") })
		assert.NoError(t, m.Tick().Wait())
		w.Rest()
	})
}

func TestAPostponementEndsAtItsLimit(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		selector, err := drain.ParseSelector("app=backup")
		require.NoError(t, err)
		options := simulation.Usual()
		options.Work = drain.Work{Selectors: []drain.Selector{selector}, Limit: time.Hour}
		m := w.AddNode("n1", options)
		w.API.AddPod("n1", "backup")
		for range 6 {
			require.ErrorIs(t, m.Tick().Wait(), lifecycle.ErrPostponed)
			time.Sleep(10*time.Minute + time.Second)
		}
		assert.Empty(t, m.Commands())
		assert.Equal(t, []string{"RebootPostponed"}, m.Events())
		assert.NoError(t, m.Tick().Wait())
		w.Rest()
	})
}

func TestLoadBalancersGetTheirTimeOnceAndLessUnderAShortNotice(t *testing.T) {
	const delay = 6 * time.Second
	for name, c := range map[string]struct {
		begin func(*simulation.Machine)
		want  time.Duration
	}{
		"a drain":    {func(m *simulation.Machine) { m.Run(lifecycle.Drain) }, delay},
		"a shutdown": {func(m *simulation.Machine) { m.Shutdown(simulation.Reboot) }, delay},
		"a notice": {func(m *simulation.Machine) {
			m.SetNotices(notice.Notice{ID: "soon", Due: m.Uptime() + 16*time.Second})
		}, 4 * time.Second},
		"a shutdown in mid-delay": {func(m *simulation.Machine) {
			m.Run(lifecycle.Drain)
			time.AfterFunc(4*time.Second, func() { m.Shutdown(simulation.Reboot) })
		}, delay},
		"a hurried one": {func(m *simulation.Machine) {
			m.Run(lifecycle.Drain)
			time.AfterFunc(2*time.Second, func() { m.Hurry() })
		}, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
				options := simulation.Usual()
				options.DrainDelay, options.Hooks = delay, nil
				m := w.AddNode("n1", options)
				w.API.AddPod("n1", "web")
				began := time.Now()
				c.begin(m)
				w.Until(time.Minute, func() bool { return len(m.Pods()) == 0 })
				assert.InDelta(t, c.want+500*time.Millisecond, time.Since(began), float64(500*time.Millisecond))
				w.Rest()
			})
		})
	}
}

func TestAPowerOffOvertakesAShutdownThatIsDraining(t *testing.T) {
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		m := w.AddNode("n1", simulation.Usual())
		w.API.AddPod("n1", "db", kubetest.Blocked)
		m.Shutdown(simulation.Reboot)
		time.Sleep(3 * time.Second)
		require.NoError(t, m.PowerOff().Wait())
		time.Sleep(3 * time.Second)
		assert.True(t, m.Daemon() == nil || m.Daemon().Ended())
		assert.Nil(t, m.Slot())
		w.Rest()
		assert.Equal(t, []string{"db"}, m.Pods())
		assert.False(t, m.Cordoned())
	})
}
