package commands

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

// typing runs a command of slipway-fleet in a terminal, in which a line is typed.
func (r *rig) typing(line, command string, flags ...string) (output string, code int) {
	words := append([]string{lab.Tool(r.t, "slipway-fleet")}, r.fleetArgs(command, flags...)...)
	script := exec.Command("script", "--quiet", "--return", "--command", strings.Join(words, " "), "/dev/null")
	script.Stdin = strings.NewReader(line + "\n")
	out, _ := script.CombinedOutput()
	return string(out), script.ProcessState.ExitCode()
}

func TestTheClusterGoesDownInPlaceAndComesUpTogether(t *testing.T) {
	r := newRig(t, "disruption")
	one, two, controlPlane := r.add(), r.add(), r.add("--control-plane")
	r.settle()
	one.pod("web")

	assert.Contains(t, r.fleet(2, "down"), "there is no terminal to ask on: add --yes")
	out, code := r.typing("yes", "down")
	assert.Equal(t, 1, code)
	assert.Contains(t, out, "Then the control planes: "+controlPlane.name)
	assert.False(t, one.cordoned())

	for _, byHand := range []bool{false, true} {
		out, code = r.typing("down", "down")
		require.Zero(t, code, out)
		assert.False(t, controlPlane.isOff(), "it is asked only once the workers are off")
		assert.True(t, one.isOff() && two.isOff())
		r.untilStatusSays("3 off")
		assert.Equal(t, []string{"web"}, one.pods())

		controlPlane.boot()
		one.boot()
		one.daemonProcess().WaitForLog(t, "1 are not back, such as "+two.name)
		assert.True(t, one.cordoned() && controlPlane.cordoned())
		if byHand {
			assert.Contains(t, r.fleet(1, "up"), "not back yet: "+two.name)
			assert.False(t, one.cordoned() || controlPlane.cordoned())
		}
		two.boot()
		r.settle()
		assert.False(t, one.cordoned() || two.cordoned() || controlPlane.cordoned())
		r.requireNothingLeft()
	}
}

func (m *computer) isOff() bool {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	return m.off
}

func TestADownThatOneNodeCannotTakeIsUndone(t *testing.T) {
	r := newRig(t, "disruption")
	one, hooked := r.add(), r.add("--hook", `{"name": "noout", "run": "echo no quorum; false"}`)
	r.settle()
	assert.Regexp(t, "no node was powered off: the Node "+hooked.name+" refuses: .*no quorum", r.fleet(1, "down", "--yes"))
	r.settle()
	assert.False(t, one.cordoned() || one.isOff())
	r.requireNothingLeft()
}

func TestAWorkerThatFailsToPowerOffKeepsItsCordonUntilUp(t *testing.T) {
	r := newRig(t, "disruption")
	stubborn, controlPlane := r.add("--power-off-command=false"), r.add("--control-plane")
	r.settle()
	assert.Contains(t, r.fleet(1, "down", "--yes"), "the control planes stay on")
	r.untilStatusSays("2 down")
	assert.True(t, stubborn.cordoned())
	r.fleet(0, "up")
	assert.False(t, stubborn.cordoned() || controlPlane.cordoned() || controlPlane.isOff())
}

func TestADeadNodeIsPutOutOfService(t *testing.T) {
	r := newRig(t, "disruption,podgc,nodelifecycle,taint-eviction-controller")
	m := r.add()
	r.settle()
	m.pod("db", lingers)
	m.expect(0, "lock take")
	assert.Contains(t, r.fleet(2, "out-of-service", "--yes", m.name), "still reports")
	assert.Contains(t, r.fleet(2, "out-of-service", "--yes", "nobody"), "no Node nobody")

	m.die()
	r.untilStatusSays("1 silent")
	_, code := r.typing("y", "out-of-service", m.name)
	assert.Equal(t, 1, code)
	assert.True(t, m.holdsSlot())
	out, code := r.typing(m.name, "out-of-service", m.name)
	require.Zero(t, code, out)
	assert.False(t, m.holdsSlot())
	m.untilPodsAre()

	r.fleet(0, "out-of-service", "--undo", m.name)
	assert.NotContains(t, fmt.Sprint(m.object().Spec.Taints), "out-of-service")
}

func TestAMalformedStaleOrRepeatedRequestDoesNothing(t *testing.T) {
	r := newRig(t, "disruption")
	m := r.add()
	r.settle()
	bootID := m.object().Status.NodeInfo.BootID
	request := func(id, word, boot string, sent time.Time) string {
		return fmt.Sprintf(`{"id": %q, "word": %q, "bootID": %q, "sent": %q}`, id, word, boot, sent.Format(time.RFC3339))
	}
	leave := func(text, logged string) {
		before := strings.Count(m.daemonProcess().Log(), logged)
		r.Kubectl(t, "annotate", "--overwrite", "node", m.name, "slipway/request="+text)
		m.until(logged, func() bool {
			_, stays := m.object().Annotations["slipway/request"]
			return !stays && strings.Count(m.daemonProcess().Log(), logged) == before+1
		})
	}
	leave(request("a", "reboot", bootID, time.Now()), "it runs its newest system already")
	m.deploy("second", "1.34.3")
	leave(request("a", "reboot", bootID, time.Now()), "was answered already")
	leave(request("b", "reboot", "another", time.Now()), "is for another boot")
	leave(request("c", "reboot", bootID, time.Now().Add(-time.Hour)), "was not sent within")
	leave(request("d", "reboot", bootID, time.Now().Add(time.Hour)), "was not sent within")
	leave(request("e", "rm -rf /", bootID, time.Now()), "does not know the word")
	leave(request("../f", "reboot", bootID, time.Now()), "its id is not")
	leave(strings.Replace(request("g", "reboot", bootID, time.Now()), "{", `{"command": "true", `, 1), "is not one JSON object")
	leave("reboot", "is not one JSON object")
	leave("", "is not one JSON object")
	leave(strings.Repeat(" ", 2000)+request("h", "reboot", bootID, time.Now()), "larger than 1 KiB")
	assert.Equal(t, 1, m.bootCount())
	assert.False(t, m.cordoned())

	deaf := makeNodeIn(t, r.ControlPlane)
	daemon := deaf.daemon("--shutdown-only", "--accept-request=reboot", "--power-off-command=touch "+deaf.stateDir+"/rebooted")
	r.Kubectl(t, "annotate", "node", deaf.name, "slipway/request="+request("i", "power-off", thisBoot(t), time.Now()))
	daemon.WaitForLog(t, "this node's configuration does not allow it")
	assert.False(t, deaf.rebooted())
}
