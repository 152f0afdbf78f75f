package scenarios

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// deployForBoot does what `colmena apply boot` does once the system has been copied. Its argument is a specialisation.
const deployForBoot = `set -e; system=$(readlink -f %s/specialisation/%s); mkdir -p /nix/var/nix/profiles; cd /nix/var/nix/profiles
link=system-$(($(ls | wc -l) + 1))-link; ln -s $system $link; ln -sfn $link system
$system/bin/switch-to-configuration boot >&2; echo $system`

func TestRollOnNixOS(t *testing.T) {
	if !lab.Attached() {
		t.Skip("the guest has no switch-to-configuration: tests/nix/vm runs this")
	}
	const booted = "readlink -f /run/booted-system"
	first := lab.New(t)
	first.Boot(t, "rolling", lab.GuestOptions{})
	second := first.BootSecond(t, "rolling")
	both, base := []*lab.Lab{first, second}, map[*lab.Lab]string{}
	for _, l := range both {
		l.WaitForReady(t)
		l.Node.Until(t, "journalctl --boot -u slipway-rollback | grep 'is healthy'")
		base[l] = l.Node.Run(t, booted)
	}
	deploy := func(t *testing.T, l *lab.Lab, generation string) string {
		return l.Node.Run(t, fmt.Sprintf(deployForBoot, base[l], generation))
	}
	fleet := func(t *testing.T, code int, command string, flags ...string) string {
		t.Helper()
		program := exec.Command(lab.Tool(t, "slipway-fleet"), slices.Concat([]string{command, "--kubeconfig", first.Kubeconfig}, flags)...)
		out, _ := program.CombinedOutput()
		t.Logf("slipway-fleet %s %v:\n%s", command, flags, out)
		require.Equal(t, code, program.ProcessState.ExitCode())
		return string(out)
	}
	step := func(name string, run func(*testing.T)) { require.True(t, t.Run(name, run)) }
	first.Create(t, lab.Workload{Name: "web", Replicas: 1, Serve: true})
	first.Kubectl(t, "expose", "deployment", "web", "--port=80")
	first.WaitForPods(t, "app=web", 1)
	good := map[*lab.Lab]string{}

	step("a roll to a good generation loses no request to a single replica", func(t *testing.T) {
		stop := keepAsking(t, first, "web")
		for _, l := range both {
			good[l] = deploy(t, l, "rolling-next")
		}
		assert.Contains(t, fleet(t, 0, "roll", "--surge"), "2 rebooted")
		answers := stop()
		t.Logf("The client was answered %d times", answers)
		assert.Positive(t, answers)
		for _, l := range both {
			assert.Equal(t, good[l], l.Node.Run(t, booted))
			node := l.WaitForReady(t)
			assert.False(t, node.Spec.Unschedulable)
			assert.Empty(t, node.Spec.Taints)
			l.Node.Until(t, "journalctl --boot -u slipway-rollback | grep 'is healthy'")
			l.Node.Journal(t, -1).RequireOrder(t, `is leaving .*slipway-fleet is rolling`, `slipway: Cordoned`, `slipway: Rebooting`, networkStopped)
		}
		assert.Contains(t, fleet(t, 0, "status"), "2 current")
	})

	for _, bad := range []struct{ generation, why string }{
		{"rolling-broken", "kubelet has not reported it Ready"},
		{"rolling-offline", "cannot reach the API server"},
	} {
		step("the canary comes back by itself from "+bad.generation, func(t *testing.T) {
			stop, untouched := keepAsking(t, first, "web"), second.Node.BootID(t)
			for _, l := range both {
				deploy(t, l, bad.generation)
			}
			out := fleet(t, 1, "roll", "--surge")
			assert.Regexp(t, `the roll stopped at Node worker-1: it was rolled back, since .*`+bad.why, out)

			first.Node.Until(t, booted+" | grep -x "+good[first])
			lab.Eventually(t, lab.Patience, "the slot's return", func() bool { return !first.HoldsSlot(t, "worker-1") })
			assert.False(t, first.WaitForReady(t).Spec.Unschedulable)
			first.Node.Journal(t, -1).RequireOrder(t, `slipway: Rolling back to the system`, `slipway: Rebooting`)
			assert.Equal(t, good[first], first.Node.Run(t, "readlink -f /nix/var/nix/profiles/system"))
			// The daemon publishes its status a moment after it has lifted the cordon.
			lab.Eventually(t, lab.Patience, "the end of the return", func() bool { return !strings.Contains(fleet(t, 0, "status"), "returning") })
			assert.Regexp(t, `(?s)worker-1 +rolled-back .*worker-2 +outdated .*Reboots are paused: Node worker-1 has given up`, fleet(t, 0, "status"))
			assert.Contains(t, fleet(t, 2, "roll"), "worker-1 was rolled back")

			assert.Equal(t, untouched, second.Node.BootID(t))
			second.Node.Journal(t, 0).RequireNone(t, `is leaving|slipway: Cordoned`)
			assert.Empty(t, second.WaitForReady(t).Spec.Taints)
			assert.Positive(t, stop())
			fleet(t, 0, "resume")
		})
	}

	step("the cluster goes down without an eviction, and back to work together", func(t *testing.T) {
		boots := map[*lab.Lab]string{}
		for _, l := range both {
			deploy(t, l, "rolling-next")
			boots[l] = l.Node.BootID(t)
		}
		pod := first.WaitForPods(t, "app=web", 1)[0]
		fleet(t, 0, "down", "--yes") // The driver switches each machine on again at once.
		for _, l := range both {
			l.Node.WaitForBootAfter(t, boots[l])
		}
		var lifted []time.Time
		for _, l := range both {
			l.Node.Until(t, "journalctl --boot -t slipway | grep Uncordoned")
			l.Node.Journal(t, -1).RequireOrder(t, `the whole cluster is being powered off`, `slipway: Cordoned`, `slipway: Powering off`, networkStopped)
			l.Node.Journal(t, -1).RequireNone(t, `slipway: (Evicted|Deleted)`)
			events, err := l.CoreV1().Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Uncordoned,involvedObject.name=" + l.Node.Name})
			require.NoError(t, err)
			lifted = append(lifted, events.Items[len(events.Items)-1].CreationTimestamp.Time)
		}
		assert.WithinDuration(t, lifted[0], lifted[1], 7*time.Second)
		assert.Equal(t, pod.UID, first.WaitForPods(t, "app=web", 1)[0].UID)
	})
}
