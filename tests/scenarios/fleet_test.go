package scenarios

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// askService asks a Service's ready endpoints for a page, as kube-proxy would choose them.
func askService(ctx context.Context, l *lab.Lab, name string) error {
	endpoints, err := l.DiscoveryV1().EndpointSlices("default").List(ctx, metav1.ListOptions{LabelSelector: "kubernetes.io/service-name=" + name})
	if err != nil {
		return err
	}
	err = fmt.Errorf("no ready endpoint at %s", time.Now().Format(time.TimeOnly))
	for _, slice := range endpoints.Items {
		for _, endpoint := range slice.Endpoints {
			if !*endpoint.Conditions.Ready {
				continue
			}
			var response *http.Response
			client := http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
			if response, err = client.Get("http://" + endpoint.Addresses[0]); err == nil {
				return response.Body.Close()
			}
		}
	}
	return err
}

// keepAsking is a client of a Service. stop returns how often it was answered.
func keepAsking(t *testing.T, l *lab.Lab, name string) (stop func() int) {
	lab.Eventually(t, lab.Patience, "the Service", func() bool { return askService(t.Context(), l, name) == nil })
	ctx, cancel := context.WithCancel(t.Context())
	var client sync.WaitGroup
	t.Cleanup(client.Wait)
	answers := 0
	client.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			if err := askService(ctx, l, name); ctx.Err() == nil && assert.NoError(t, err) {
				answers++
			}
		}
	})
	return func() int {
		cancel()
		client.Wait()
		return answers
	}
}

// newKernel makes the running system differ from the booted one, until the next boot.
const newKernel = `mkdir -p /run/kernels /run/booted-system /run/current-system && touch /run/kernels/old /run/kernels/new &&
if [ -L /run/booted-system ]; then touch /run/reboot-required; else
ln -s /run/kernels/old /run/booted-system/kernel && ln -s /run/kernels/new /run/current-system/kernel; fi`

func TestFleetTakesTurns(t *testing.T) {
	first := lab.New(t)
	first.Boot(t, "fleet-1", lab.GuestOptions{})
	second := first.BootSecond(t, "fleet-2")
	boots := map[*lab.Lab]string{}
	for _, l := range []*lab.Lab{first, second} {
		l.WaitForReady(t)
		boots[l] = l.Node.BootID(t)
	}
	first.Create(t, lab.Workload{Name: "web", Replicas: 2, Serve: true})
	first.Kubectl(t, "expose", "deployment", "web", "--port=80")
	first.WaitForPods(t, "app=web", 2)
	first.Budget(t, "web", 1)
	holds := func(l *lab.Lab) bool { return l.HoldsSlot(t, l.Node.Name) }

	require.True(t, t.Run("two nodes told to reboot at once never leave their Service without a pod", func(t *testing.T) {
		stop := keepAsking(t, first, "web")
		for l := range boots {
			l.Node.Run(t, newKernel)
			l.Node.Run(t, "systemctl start --no-block slipway-reboot")
		}
		lab.Eventually(t, lab.Patience, "a holder", func() bool { return holds(first) || holds(second) })
		if holds(second) {
			first, second = second, first
		}
		first.Node.WaitForBootAfter(t, boots[first])
		first.Node.Until(t, "journalctl --boot -u slipway-return | grep 'health command .* fails'")
		assert.False(t, first.WaitForReady(t).Spec.Unschedulable)
		assert.False(t, second.WaitForReady(t).Spec.Unschedulable)
		assert.Contains(t, second.Node.Run(t, "slipway lock status"), second.Node.Name+" waits")
		first.Node.Journal(t, -1).RequireOrder(t, `is leaving .*(new kernel|reboot-required)`, `slipway: Cordoned`, `slipway: Drained`, `slipway: Rebooting`)

		first.Node.Run(t, "touch /run/healthy")
		second.Node.WaitForBootAfter(t, boots[second])
		second.Node.Run(t, "touch /run/healthy")
		lab.Eventually(t, lab.Patience, "the slot's return", func() bool { return !holds(second) })
		assert.Positive(t, stop())
	}))

	t.Run("a blocked drain backs out", func(t *testing.T) {
		first.WaitForPods(t, "app=web", 2)
		first.Kubectl(t, "patch", "poddisruptionbudget", "web", "--patch", `{"spec": {"minAvailable": 2}}`)
		boot := first.Node.BootID(t)
		_, err := first.Node.Try("slipway reboot --drain-timeout 20s")
		assert.ErrorContains(t, err, "exited with status 1")
		assert.ErrorContains(t, err, "backed out of the reboot: the deadline passed while waiting for pod default/web-")
		assert.False(t, first.WaitForReady(t).Spec.Unschedulable)
		assert.False(t, holds(first))
		assert.Equal(t, boot, first.Node.BootID(t))
	})

	t.Run("a holder that dies stops the rollout until its Node is deleted", func(t *testing.T) {
		second.Node.Run(t, "slipway lock take")
		second.Node.Begin(t, "poweroff --force --force")
		_, err := first.Node.Try("slipway reboot --lock-timeout 15s")
		assert.ErrorContains(t, err, "held by "+second.Node.Name)
		assert.ErrorContains(t, err, "the rollout stands still")
		assert.False(t, first.WaitForReady(t).Spec.Unschedulable)

		first.Kubectl(t, "delete", "node", second.Node.Name)
		first.Node.Run(t, "slipway lock take && slipway lock release")
	})

	t.Run("a plain poweroff takes the lock, and gives it back", func(t *testing.T) {
		first.Node.Begin(t, "systemctl poweroff")
		first.WaitForNode(t, "cordoned", func(node *corev1.Node) bool { return node.Spec.Unschedulable })
		assert.True(t, holds(first))
		first.Kubectl(t, "delete", "poddisruptionbudget", "web")
		lab.Eventually(t, lab.Patience, "the slot's return", func() bool { return !holds(first) })
	})
}

func TestFleetDeploysAndLeaves(t *testing.T) {
	l := lab.Join(t, "worker")
	l.Deploy(t, web, agent)
	waitForRecord(t, l)
	running := sandboxes(t, l, "")

	// The images are imported by one of Slipway's programs, so that unit changes with the package too.
	otherSlipway := lab.SwitchPlan{
		Stop:    []string{"slipway-images.service"},
		Reload:  []string{"systemd-logind.service"},
		Restart: []string{"containerd.service", "kubelet.service", "scuttle.service"},
		Start:   []string{"slipway-images.service"},
	}
	for _, step := range []struct {
		name, host string
		plan       lab.SwitchPlan
	}{
		{"an upgrade", "upgraded", otherSlipway},
		{"a rollback", "worker", otherSlipway},
		{"a rollback to before Slipway", "plain", lab.SwitchPlan{Stop: []string{"scuttle.service"}, Reload: []string{"systemd-logind.service"}, Restart: []string{"kubelet.service"}}},
		{"adopting Slipway", "worker", lab.SwitchPlan{Reload: []string{"systemd-logind.service"}, Restart: []string{"kubelet.service"}}},
	} {
		t.Run(step.name+" evicts and clears nothing", func(t *testing.T) {
			if plan := l.Node.Switch(t, step.host); plan != nil {
				assert.Equal(t, step.plan, *plan)
			}
			requireUndisturbed(t, l, running)
			l.Node.Journal(t, 0).RequireNone(t, adviceToCheckSocket)
			if step.host == "plain" {
				requireFaults(t, l, "daemon: ")
			} else {
				requireHealthy(t, l)
			}
		})
	}

	t.Run("a node that has left stays out until it joins", func(t *testing.T) {
		requireOut := func() {
			t.Helper()
			l.Node.Until(t, "systemctl is-active multi-user.target")
			assert.Equal(t, "inactive", l.Node.Run(t, "systemctl show --value --property=ActiveState kubelet"))
			_, err := l.CoreV1().Nodes().Get(t.Context(), lab.NodeName, metav1.GetOptions{})
			assert.True(t, apierrors.IsNotFound(err), err)
		}
		l.Node.Run(t, "slipway leave")
		assert.Empty(t, l.Node.Run(t, listContainers), "no container outlives the command")
		l.Node.Until(t, "journalctl --boot -t slipway | grep 'All pod sandboxes removed'")
		requireOut()
		l.Node.Switch(t, "worker")
		requireOut()
		l.Node.Reboot(t, "systemctl reboot")
		requireOut()

		l.Node.Run(t, "slipway join")
		assert.False(t, l.WaitForReady(t).Spec.Unschedulable)
	})

	t.Run("a leave that a join overtakes does not say that the node has left", func(t *testing.T) {
		l.Node.Until(t, crictlCommand+"ps | grep agent-")
		// The lock holds the unit's clean-up until the command waits for it.
		l.Node.Run(t, `exec 9>/var/lib/slipway/clean-up.lock; flock 9
			(sh -c 'echo $$ >/run/leave.pid; exec slipway leave'; echo "exit $?") >/run/leave.log 2>&1 9>&- &
			until grep -qs 'Waiting for scuttle-clear-pods' /run/leave.log; do sleep 1; done
			`+lab.SuspendCommand("$(cat /run/leave.pid)"))
		l.Node.Until(t, "! systemctl list-jobs | grep scuttle-clear-pods")
		l.Node.Run(t, "slipway join && kill -CONT $(cat /run/leave.pid)")
		assert.Equal(t, "exit 1", l.Node.Until(t, "grep ^exit /run/leave.log"))
		assert.Contains(t, l.Node.Run(t, "cat /run/leave.log"), "an operator ran 'slipway join'")
	})

	t.Run("a leave repeats a clean-up that failed, and fails until that passes", func(t *testing.T) {
		l.Node.Until(t, crictlCommand+"ps | grep agent-")
		hideFromCleanUp(t, l, "/run/containerd")
		assert.Contains(t, l.Node.Run(t, "! slipway leave --cri-socket=/run/absent.sock 2>&1"), "its last pods may still be running")
		assert.NotEmpty(t, l.Node.Run(t, listContainers))
		l.Node.Run(t, "systemctl daemon-reload") // With that, systemd forgets how the unit ended.
		assert.Contains(t, l.Node.Run(t, "slipway leave"), "has left")
		assert.Empty(t, l.Node.Run(t, listContainers))
	})
}

const listContainers = "systemctl list-units --plain --no-legend 'cri-containerd-*'"

// hideFromCleanUp makes the clean-up's unit fail, by keeping the runtime's folder from it.
func hideFromCleanUp(t *testing.T, l *lab.Lab, folder string) {
	t.Helper()
	const dropIns = "/run/systemd/system/scuttle-clear-pods.service.d"
	l.Node.Run(t, "mkdir -p "+dropIns+" && printf '[Service]\\nTemporaryFileSystem=%s\\n' "+folder+" >"+dropIns+"/hidden.conf && systemctl daemon-reload")
}

func TestFleetBesideAKubeletThatBundlesItsRuntime(t *testing.T) {
	l := lab.Join(t, "bundled")
	l.Node.Until(t, "systemctl is-active slipway-images")
	l.Deploy(t, web, agent)
	requireHealthy(t, l)
	l.Node.Reboot(t, "systemctl reboot")
	journal := l.Node.Journal(t, -1)
	journal.RequireOrder(t, leaving, `pod: web-\S+ finished with the network up`, `slipway: Deleted Node worker-1`,
		`slipway: Removing \d+ pod sandbox`, `slipway: Suspended the kubelet of bundle\.service`,
		`pod: agent-\S+ finished with the network up`, `slipway: All pod sandboxes removed`, `systemd: Stopping bundle\.service`, networkStopped)
	journal.RequireNone(t, stopTimedOut)
}
