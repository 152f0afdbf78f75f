package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

func TestRebalanceAdviceKeepsBudgetsEndsByItselfAndIsFollowedOnce(t *testing.T) {
	const path, advice = "/latest/meta-data/events/recommendations/rebalance", `{"noticeTime": "2026-03-01T08:22:00Z"}`
	n := newNode(t)
	n.blockedPod("ledger", grace(300)) // A deadline would have it deleted at half time.
	daemon, metadata := n.inCloud("aws", "--rebalance", "--drain-timeout=5s", "--delete=true")
	metadata.Set(path, advice)
	daemon.WaitForLog(t, "Uncordoned")
	assert.Equal(t, []string{"ledger"}, n.pods())
	n.untilNothingIsLeft()
	daemon.Kill()
	assert.Equal(t, 1, strings.Count(daemon.Log(), "is leaving"))

	metadata.Set(path, advice)
	daemon = n.start("scuttle", "--shutdown-only", "--platform=aws", "--rebalance", "--metadata-url", metadata.URL)
	metadata.WaitUntilRead(t, path)
	assert.NotContains(t, daemon.Log(), "is leaving")
	metadata.Set(path, strings.Replace(advice, "08:22", "11:40", 1))
	daemon.WaitForLog(t, "is leaving")
}

func TestAPostponedEventGetsItsNewTime(t *testing.T) {
	n := newNode(t)
	n.blockedPod("ledger")
	daemon, metadata := n.inCloud("aws")
	schedule := func(in time.Duration) {
		metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("instance-stop", "active", in))
	}
	schedule(5 * time.Minute)
	daemon.WaitForLog(t, "is blocked")

	schedule(14 * time.Minute)
	n.until("the later deadline", func() bool { return n.json("status")["secondsLeft"].(float64) > 300 })
	assert.True(t, n.cordoned())
	schedule(48 * time.Hour)
	n.untilNothingIsLeft()
	assert.Equal(t, []string{"ledger"}, n.pods())
}

func TestAnAzureEventThatHasStartedCountsOnlyIfItWasAnnounced(t *testing.T) {
	started := func(id string) string {
		return `{"Events": [{"EventId": "` + id + `", "EventType": "Reboot", "EventStatus": "Started", "Resources": ["vm-1"], "NotBefore": ""}]}`
	}
	n := newNode(t)
	n.pod("cache")
	daemon, metadata := n.inCloud("azure")
	metadata.Set(lab.AzureEvents, started("host-failure"))
	daemon.WaitForLog(t, "Ignoring the notice")
	assert.Equal(t, []string{"cache"}, n.pods())
	assert.False(t, n.cordoned())

	metadata.Set(lab.AzureEvents, lab.AzureNotice("Reboot", "vm-1", 48*time.Hour))
	metadata.WaitUntilRead(t, lab.AzureEvents)
	assert.NotContains(t, daemon.Log(), "is leaving")
	metadata.Set(lab.AzureEvents, started("1")) // Someone has approved it early.
	daemon.WaitForLog(t, "ready to go")
	assert.Empty(t, n.pods())
}
