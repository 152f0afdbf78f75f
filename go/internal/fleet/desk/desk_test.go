package desk_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/internal/fleet/reboot"
	"slipway/internal/kube/kubetest"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/simulation"
)

type fleet struct {
	*simulation.World
	desk  *simulation.Machine
	nodes []*simulation.Machine
}

var versions = reboot.Versions{Kubelet: "1.34.3", APIServer: "1.34.3", Etcd: "3.6.0"}

// onFleet runs a test on some control planes and workers, to each of which the system "next" has been deployed.
func onFleet(t *testing.T, controlPlanes, workers int, edit func(*simulation.Options), test func(*testing.T, fleet)) {
	t.Helper()
	simulation.Test(t, 1, func(t *testing.T, w *simulation.World) {
		f := fleet{World: w, desk: w.AddDesk()}
		for i := range controlPlanes + workers {
			options := simulation.InFleet()
			if options.ControlPlane = i < controlPlanes; edit != nil {
				edit(&options)
			}
			f.nodes = append(f.nodes, w.AddNode(fmt.Sprint("n", i), options))
		}
		time.Sleep(15 * time.Second)
		f.deploy("next")
		test(t, f)
	})
}

func (f fleet) deploy(name string) {
	for _, m := range f.nodes {
		m.Deploy(reboot.System{Path: name, Versions: versions})
	}
	time.Sleep(time.Second)
}

func (f fleet) boots() (counts []int) {
	for _, m := range f.nodes {
		counts = append(counts, m.Boots())
	}
	return counts
}

// mostAway watches a process, and returns the most workers that had a slot at once.
func (f fleet) mostAway(p *simulation.Process) (most int) {
	f.Until(time.Hour, func() bool {
		most = max(most, len(f.Lock().Holders))
		return p.Ended()
	})
	return most
}

func slots(count int) func(*simulation.Options) {
	return func(options *simulation.Options) { options.LockSlots = count }
}

func TestARollGoesThroughItsOnlyAPIServersReboot(t *testing.T) {
	onFleet(t, 1, 5, slots(3), func(t *testing.T, f fleet) {
		roll := f.desk.Roll()
		assert.Equal(t, 3, f.mostAway(roll))
		require.NoError(t, roll.Err)
		assert.Equal(t, []string{"n0", "n1"}, roll.Rolled.Done[:2])
		assert.Equal(t, []int{2, 2, 2, 2, 2, 2}, f.boots())
		f.Rest()
	})
}

func TestADeadNodeTakesUpASlotAndFailsTheRoll(t *testing.T) {
	onFleet(t, 0, 5, slots(2), func(t *testing.T, f fleet) {
		f.nodes[2].Die()
		time.Sleep(time.Minute)
		roll := f.desk.Roll()
		assert.Equal(t, 1, f.mostAway(roll))
		require.ErrorContains(t, roll.Err, "n2 is silent")
		assert.Equal(t, []int{2, 2, 1, 2, 2}, f.boots())
	})
}

func TestARollStopsAtTheFirstFailureAndNamesIt(t *testing.T) {
	for want, harm := range map[string]func(fleet, *simulation.Machine){
		"blocked by the disruption budget": func(f fleet, m *simulation.Machine) { f.API.AddPod(m.Name, "db", kubetest.Blocked) },
		"--reboot-command failed":          func(_ fleet, m *simulation.Machine) { m.Break(simulation.RebootCommand, true) },
		`the gate "command" holds`:         func(_ fleet, m *simulation.Machine) { m.Break(simulation.Gate, true) },
		`rolled back, since .* "health"`:   func(_ fleet, m *simulation.Machine) { m.Break(simulation.Health, true) },
		"rolled back, since .* Ready":      func(_ fleet, m *simulation.Machine) { m.Deploy(reboot.System{Path: simulation.NoKubelet}) },
		"rolled back, since .* cannot reach": func(_ fleet, m *simulation.Machine) {
			m.Deploy(reboot.System{Path: simulation.NoNetwork})
		},
	} {
		t.Run(want, func(t *testing.T) {
			onFleet(t, 0, 3, func(o *simulation.Options) { o.Gates.Commands = []string{simulation.Gate} }, func(t *testing.T, f fleet) {
				harm(f, f.nodes[1])
				roll := f.desk.Roll()
				require.Error(t, roll.Wait())
				assert.Regexp(t, "^the roll stopped at Node n1: .*"+want, roll.Err.Error())
				assert.Equal(t, 1, f.nodes[2].Boots())
				assert.Empty(t, f.nodes[2].Node().Spec.Taints)
				f.Rest()
			})
		})
	}
}

func TestARollGoesOnPastANodeWhoseWorkComesFirst(t *testing.T) {
	selector, err := drain.ParseSelector("app=backup")
	require.NoError(t, err)
	postpone := func(o *simulation.Options) {
		o.Work = drain.Work{Selectors: []drain.Selector{selector}, Limit: time.Hour}
	}
	onFleet(t, 0, 3, postpone, func(t *testing.T, f fleet) {
		f.API.AddPod("n0", "backup")
		require.ErrorContains(t, f.desk.Roll().Wait(), "the Node n0 was not rebooted, since work on the node postpones it")
		assert.Equal(t, []int{1, 2, 2}, f.boots())
	})
}

func TestARollFollowsANodeThatIsDeletedAtEachShutdown(t *testing.T) {
	onFleet(t, 0, 3, func(o *simulation.Options) { o.Delete = "true" }, func(t *testing.T, f fleet) {
		require.NoError(t, f.desk.Roll().Wait())
		assert.Equal(t, []int{2, 2, 2}, f.boots())
		f.Rest()
	})
}

func TestARollThatIsRunAgainWaitsForTheNodeUnderWay(t *testing.T) {
	onFleet(t, 0, 3, slots(3), func(t *testing.T, f fleet) {
		first := f.desk.Roll()
		require.True(t, f.Until(time.Minute, f.nodes[0].Cordoned))
		first.Kill()
		require.NoError(t, f.desk.Roll().Wait())
		assert.Equal(t, []int{2, 2, 2}, f.boots())
	})
}

func TestCtrlCCallsOffANodeThatHasNotBegun(t *testing.T) {
	onFleet(t, 0, 1, func(o *simulation.Options) { o.Gates.Commands = []string{simulation.Gate} }, func(t *testing.T, f fleet) {
		f.nodes[0].Break(simulation.Gate, true)
		roll := f.desk.Roll()
		time.Sleep(10 * time.Second)
		roll.Interrupt()
		require.ErrorContains(t, roll.Wait(), "interrupted")
		assert.Empty(t, roll.Rolled.UnderWay)
		time.Sleep(time.Second)
		f.Rest()
		assert.Equal(t, []int{1}, f.boots())
	})
}

func TestAControlPlaneStaysIfAnotherDiesDuringItsDrain(t *testing.T) {
	onFleet(t, 3, 0, nil, func(t *testing.T, f fleet) {
		f.API.AddPod("n0", "db", kubetest.Blocked)
		timer := f.nodes[0].Tick()
		require.True(t, f.Until(time.Minute, f.nodes[0].Cordoned))
		f.nodes[1].Die()
		time.Sleep(15 * time.Second)
		f.API.Unblock("n0")
		require.ErrorContains(t, timer.Wait(), "etcd would have no quorum")
		assert.False(t, f.nodes[0].Cordoned())
	})
}

func TestAControlPlaneIsNotRolledBackAcrossAMinorVersion(t *testing.T) {
	for program, next := range map[string]reboot.Versions{
		"etcd":       {Kubelet: "1.34.3", APIServer: "1.34.3", Etcd: "3.7.0"},
		"API server": {Kubelet: "1.34.3", APIServer: "1.35.0", Etcd: "3.6.0"},
		"unknown":    {Kubelet: "1.34.3"},
		"":           {Kubelet: "1.34.9", APIServer: "1.34.9", Etcd: "3.6.9"},
	} {
		t.Run(program, func(t *testing.T) {
			onFleet(t, 3, 0, nil, func(t *testing.T, f fleet) {
				m := f.nodes[0]
				m.Deploy(reboot.System{Path: simulation.NoKubelet, Versions: next})
				require.NoError(t, m.Run(lifecycle.Reboot).Wait())
				time.Sleep(time.Hour)
				assert.Equal(t, program == "", m.Booted() == "first")
				assert.Contains(t, m.Events(), map[bool]string{true: "RolledBack", false: "RollbackRefused"}[program == ""])
			})
		})
	}
}

func TestASystemIsRolledBackOnlyOnce(t *testing.T) {
	onFleet(t, 0, 1, nil, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		for _, boots := range []int{3, 4} {
			f.deploy(simulation.NoNetwork)
			m.Shutdown(simulation.Reboot)
			time.Sleep(time.Hour)
			assert.Equal(t, boots, m.Boots())
		}
		assert.Contains(t, f.Lock().Paused, "Node n0 has given up on its new system")
	})
}

func TestAfterADownTheNodesThatAreBackGiveUpOnADeadOneTogether(t *testing.T) {
	onFleet(t, 0, 3, nil, func(t *testing.T, f fleet) {
		f.API.AddPod("n0", "web")
		require.NoError(t, f.desk.Down().Wait())
		f.nodes[1].Die()
		f.nodes[2].Die()
		time.Sleep(3 * time.Minute)
		f.nodes[1].Revive()
		require.True(t, f.Until(lifecycle.TogetherPatience, func() bool { return !f.nodes[0].Cordoned() }))
		assert.Greater(t, f.nodes[0].Uptime(), lifecycle.TogetherPatience-5*time.Second)
		assert.True(t, f.Until(time.Second, func() bool { return !f.nodes[1].Cordoned() }))
		assert.Equal(t, []string{"web"}, f.nodes[0].Pods())
	})
}

func TestAMendedSystemWithTheSameKernelIsTried(t *testing.T) {
	onFleet(t, 0, 2, nil, func(t *testing.T, f fleet) {
		f.deploy(simulation.NoKubelet + " kernel")
		require.ErrorContains(t, f.desk.Roll().Wait(), "rolled back")
		assert.Empty(t, f.nodes[0].View().Departure.Goal)
		f.Rest()
		f.API.SetData(nil)
		f.deploy("mended kernel")
		require.NoError(t, f.desk.Roll().Wait())
	})
}

func TestARollMendsACanaryThatWasNotRolledBack(t *testing.T) {
	for _, system := range []string{"next", simulation.NoKubelet} {
		onFleet(t, 1, 2, func(o *simulation.Options) { o.Rollback = false }, func(t *testing.T, f fleet) {
			canary := f.nodes[1]
			canary.Deploy(reboot.System{Path: system})
			canary.Break(simulation.Health, true)
			require.ErrorContains(t, f.desk.Roll().Wait(), "deploy a mended system")
			f.deploy("mended")
			roll := f.desk.Roll()
			require.True(t, f.Until(time.Minute, func() bool { return canary.Booted() == "mended" }))
			canary.Break(simulation.Health, false)
			require.NoError(t, roll.Wait())
			assert.Equal(t, []string{"n1", "n0", "n2"}, roll.Rolled.Done)
			f.Rest()
		})
	}
}

func TestANodeThatHasNotBegunWaitsOnlyWhileTheRollLives(t *testing.T) {
	onFleet(t, 0, 1, func(o *simulation.Options) { o.Gates.Commands = []string{simulation.Gate} }, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		m.Break(simulation.Gate, true)
		roll := f.desk.Roll()
		time.Sleep(80 * time.Second)
		assert.Len(t, m.View().Standing(), 1)
		roll.Interrupt()
		_ = roll.Wait()

		roll = f.desk.Roll()
		time.Sleep(3 * time.Second)
		roll.Kill()
		time.Sleep(75 * time.Second)
		f.Rest()
		assert.Equal(t, 1, m.Boots())
	})
}

func TestARollRefusesAtOnceIfDeadNodesFillAGroup(t *testing.T) {
	onFleet(t, 1, 2, nil, func(t *testing.T, f fleet) {
		f.nodes[2].Die()
		time.Sleep(time.Minute)
		require.ErrorContains(t, f.desk.Roll().Wait(), "no slot to spare while n2 is not Ready")
		assert.Equal(t, []int{1, 1, 1}, f.boots())
	})
}

func TestDownRefusesWhileANodeIsInItsReboot(t *testing.T) {
	onFleet(t, 0, 2, nil, func(t *testing.T, f fleet) {
		require.NoError(t, f.nodes[0].Run(lifecycle.Reboot).Wait())
		f.nodes[0].Die()
		time.Sleep(time.Minute)
		require.ErrorContains(t, f.desk.Down().Wait(), "n0 is in a drain or a reboot")
	})
}

func TestTheWaitForOtherNodesIsNoPartOfASystemsTrial(t *testing.T) {
	onFleet(t, 0, 3, nil, func(t *testing.T, f fleet) {
		m := f.nodes[0]
		require.NoError(t, f.desk.Down().Wait())
		m.Break(simulation.Health, true) // As one that needs pods does.
		f.nodes[1].Die()
		f.nodes[2].Die()
		time.Sleep(5 * simulation.RollbackWithin)
		require.ErrorContains(t, f.desk.Up().Wait(), "not back yet: n1, n2")
		m.Break(simulation.Health, false)
		f.nodes[1].Revive()
		assert.True(t, f.Until(time.Minute, func() bool { return !f.nodes[1].Cordoned() }), "it does not wait for n2")
		time.Sleep(time.Hour)
		assert.Equal(t, "next", m.Booted())
	})
}
