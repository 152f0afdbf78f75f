package commands

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

// scheduleOnAzure lists an event, refuses the first approval, and tells of the later ones.
func scheduleOnAzure(metadata *lab.Metadata, notice string) (approvals chan string) {
	approvals, refusals := make(chan string, 16), make(chan struct{}, 1)
	metadata.Handle(lab.AzureEvents, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			_, _ = w.Write([]byte(notice))
			return
		}
		select {
		case refusals <- struct{}{}:
			w.WriteHeader(http.StatusInternalServerError)
		default:
			body, _ := io.ReadAll(r.Body)
			approvals <- string(body)
		}
	})
	return approvals
}

func TestAnAzureEventIsApprovedOnlyOnceTheNodeIsDrained(t *testing.T) {
	n := newNode(t)
	n.blockedPod("db")
	daemon, metadata := n.inCloud("azure", "--approve-notices")
	approvals := scheduleOnAzure(metadata, lab.AzureNotice("Reboot", "vm-1", 14*time.Minute))
	daemon.WaitForLog(t, "is blocked")
	assert.NotContains(t, daemon.Log(), "pprove")

	n.openBudget("db")
	daemon.WaitForLog(t, "Approved the event")
	assert.Empty(t, n.pods())
	assert.JSONEq(t, `{"StartRequests": [{"EventId": "1"}]}`, <-approvals)
	assert.Empty(t, approvals)
}

func TestAnAzureEventIsNotApprovedUnaskedOrForOtherMachines(t *testing.T) {
	own := lab.AzureNotice("Reboot", "vm-1", 14*time.Minute)
	for notice, flags := range map[string][]string{own: nil, strings.Replace(own, `"vm-1"`, `"vm-1", "vm-2"`, 1): {"--approve-notices"}} {
		t.Run(strings.Join(flags, ""), func(t *testing.T) {
			n := newNode(t)
			daemon, metadata := n.inCloud("azure", flags...)
			scheduleOnAzure(metadata, notice)
			daemon.WaitForLog(t, "ready to go")
			scheduleOnAzure(metadata, notice)
			metadata.WaitUntilRead(t, lab.AzureEvents)
			assert.NotContains(t, daemon.Log(), "pprove")
		})
	}
}
