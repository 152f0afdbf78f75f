package commands

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// untilReturnIsBlockedBy waits until an Event and the fleet lock both show a text.
func (n *node) untilReturnIsBlockedBy(text string) {
	n.t.Helper()
	n.until("an Event with "+text, func() bool {
		events, err := n.CoreV1().Events("default").List(n.t.Context(), metav1.ListOptions{FieldSelector: "reason=ReturnBlocked,involvedObject.name=" + n.name})
		return err == nil && slices.ContainsFunc(events.Items, func(event corev1.Event) bool {
			return event.Type == corev1.EventTypeWarning && strings.Contains(event.Message, text)
		})
	})
	n.until("the lock to show "+text, func() bool { return strings.Contains(n.expect(0, "lock status"), text) })
}

func TestUncordonChecksHoldTheCordonAndHealthCommandsTheSlot(t *testing.T) {
	n := ownFleet(t, 1)[0]
	// Each command prints its file, and passes once that is empty.
	complaint := func(text string) (path, command string) {
		path = lab.WriteFile(t, filepath.Join(t.TempDir(), "complaint"), []byte(text))
		return path, "! grep . " + path
	}
	mount, mounted := complaint("/srv is read-only")
	replicas, replicated := complaint("2 replicas lag")
	n.expect(0, "reboot", n.rebootFlags()...)
	n.nextBoot()
	n.start("scuttle", "--shutdown-only", "--uncordon-check", mounted)
	returning := n.start("lock return", "--uncordon-check", mounted, "--health-command", replicated)

	n.untilReturnIsBlockedBy("/srv is read-only")
	assert.True(t, n.cordoned())
	assert.Contains(t, n.expect(0, "status"), "held up, because the uncordon check")

	lab.WriteFile(t, mount, nil)
	n.untilReturnIsBlockedBy("2 replicas lag")
	assert.False(t, n.cordoned())
	assert.NotContains(t, n.expect(0, "lock status"), "read-only")

	lab.WriteFile(t, replicas, nil)
	assert.Zero(t, returning.Wait(t))
	n.untilNothingIsLeft()
}

func TestAnOperatorCanLiftTheCordonInSpiteOfACheckButTheSlotStays(t *testing.T) {
	n := ownFleet(t, 1)[0]
	const check = "--uncordon-check=echo bond0 has one link; false"
	n.expect(0, "reboot", n.rebootFlags()...)
	n.nextBoot()
	n.start("scuttle", "--shutdown-only", check).WaitForLog(t, "is not healthy yet")
	assert.Contains(t, n.expect(0, "uncordon", check), "Uncordoned Node")
	n.start("lock return", check).WaitForLog(t, "bond0 has one link")
	assert.True(t, n.holdsSlot())
}

func TestUncordonChecksDoNotHoldUpABackOut(t *testing.T) {
	n := ownFleet(t, 1)[0]
	n.expect(1, "reboot", "--reboot-command=false", "--uncordon-check=false")
	assert.Empty(t, n.leftovers())
}
