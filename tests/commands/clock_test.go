package commands

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/tests/lab"
)

// The Events' times show that the daemon did see each step.
func TestABudgetHoldsThroughStepsOfTheClockAndACrash(t *testing.T) {
	if !lab.CanSetClock {
		t.Skip("the lab sets a program's clock only on x86_64")
	}
	n := newNode(t)
	n.blockedPod("patient", grace(5))
	var clock lab.Clock
	daemon := clock.Start(t, n.command("scuttle"))
	daemon.WaitForLog(t, "Recorded Node")
	told := func(reason string) (ahead time.Duration) {
		n.until("the Event "+reason, func() bool {
			events, err := n.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + n.name + ",reason=" + reason})
			require.NoError(t, err)
			for _, event := range events.Items {
				ahead = event.LastTimestamp.Sub(event.CreationTimestamp.Time).Round(10 * time.Minute)
			}
			return len(events.Items) > 0
		})
		return ahead
	}

	clock.Set(-30 * time.Minute)
	daemon.Signal(syscall.SIGTERM)
	assert.Equal(t, -30*time.Minute, told("Cordoned"))
	daemon.WaitForLog(t, "is blocked")
	clock.Set(48 * time.Hour)
	daemon.Kill()
	daemon = clock.Start(t, n.command("scuttle"))
	daemon.WaitForLog(t, "Waiting, for at most")
	assert.Equal(t, []string{"patient"}, n.pods())

	n.openBudget("patient")
	assert.Zero(t, daemon.Wait(t))
	assert.Equal(t, 48*time.Hour, told("DepartureComplete"))
}
