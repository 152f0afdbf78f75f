package commands

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func (n *node) inCloud(platform string, flags ...string) (*lab.Process, *lab.Metadata) {
	n.t.Helper()
	metadata := lab.StartMetadata(n.t, "127.0.0.1:0")
	return n.daemon(append([]string{"--shutdown-only", "--delete=terminating", "--platform", platform, "--metadata-url", metadata.URL}, flags...)...), metadata
}

func TestNoticeDrainsAndDeletesOnlyAMachineThatEnds(t *testing.T) {
	const soon = 10 * time.Minute
	for name, c := range map[string]struct {
		platform, path, notice string
		deleted                bool
		flags                  []string
	}{
		"AWS spot stop":            {platform: "aws", path: lab.AWSSpot, notice: lab.SpotNotice("stop", soon)},
		"AWS retirement":           {platform: "aws", path: lab.AWSMaintenance, notice: lab.MaintenanceNotice("instance-retirement", "active", soon), deleted: true},
		"Azure Preempt":            {platform: "azure", path: lab.AzureEvents, notice: lab.AzureNotice("Preempt", "VM-1", soon), deleted: true},
		"Azure Terminate but kept": {platform: "azure", path: lab.AzureEvents, notice: lab.AzureNotice("Terminate", "vm-1", soon), flags: []string{"--delete=false"}},
		"Azure Reboot":             {platform: "azure", path: lab.AzureEvents, notice: lab.AzureNotice("Reboot", "vm-1", soon), flags: []string{"--delete=true"}},
		"GCP preemption":           {platform: "gcp", path: lab.GCPPreempted, notice: "TRUE", deleted: true},
		"GCP maintenance":          {platform: "gcp", path: lab.GCPMaintenance, notice: "TERMINATE_ON_HOST_MAINTENANCE"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.pod("web")
			daemon, metadata := n.inCloud(c.platform, c.flags...)
			metadata.ExpireToken()
			metadata.Set(c.path, c.notice)
			daemon.WaitForLog(t, "ready to go")
			assert.Empty(t, n.pods())
			assert.Equal(t, c.deleted, n.object() == nil)
			assert.False(t, daemon.Exited(), "the shutdown is still to come")
		})
	}
}

func TestAmazonsOwnMock(t *testing.T) {
	const never = "100000"
	for name, c := range map[string]struct {
		mock, flags []string
		says        string
		deleted     bool
	}{
		"spot":         {mock: []string{"spot"}, says: "AWS will terminate this spot instance in", deleted: true},
		"maintenance":  {mock: []string{"events"}, says: "AWS has scheduled system-reboot"},
		"Auto Scaling": {mock: []string{"asglifecycle"}, says: "Auto Scaling will terminate", deleted: true},
		"rebalance":    {mock: []string{"spot", "--mock-delay-sec", never}, flags: []string{"--rebalance"}, says: "AWS advises emptying"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.pod("web")
			port := lab.FreePort(t)
			daemon := n.daemon(append(c.flags, "--platform=aws", "--metadata-url=http://127.0.0.1:"+port)...)
			daemon.WaitForLog(t, "Cannot learn of spot interruptions")
			lab.Start(t, exec.Command(lab.Tool(t, "ec2-metadata-mock"), append(c.mock, "--imdsv2", "--hostname=127.0.0.1", "--port="+port)...))
			daemon.WaitForLog(t, "ready to go")
			assert.Contains(t, daemon.Log(), c.says)
			assert.Empty(t, n.pods())
			assert.Equal(t, c.deleted, n.object() == nil)
		})
	}
}

func TestOnlyANearEventThatTakesThisMachineCounts(t *testing.T) {
	for platform, harmless := range map[string][][2]string{
		"aws": {
			{lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "active", 72*time.Hour)},
			{lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "canceled", 0)},
			{lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "completed", -time.Hour)},
			{"/latest/meta-data/autoscaling/target-lifecycle-state", "Warmed:Running"},
		},
		"azure": {
			{lab.AzureEvents, lab.AzureNotice("Freeze", "vm-1", time.Minute)},
			{lab.AzureEvents, lab.AzureNotice("Preempt", "vm-10", time.Minute)},
			{lab.AzureEvents, lab.AzureNotice("Redeploy", "vm-1", 72*time.Hour)},
		},
		"gcp": {{lab.GCPMaintenance, "MIGRATE_ON_HOST_MAINTENANCE"}},
	} {
		t.Run(platform, func(t *testing.T) {
			n := newNode(t)
			daemon, metadata := n.inCloud(platform)
			metadata.Set("/latest/meta-data/events/recommendations/rebalance", `{"noticeTime": "2020-01-01T00:00:00Z"}`)
			for _, event := range harmless {
				metadata.Set(event[0], event[1])
				metadata.WaitUntilRead(t, event[0])
			}
			assert.NotRegexp(t, "is leaving|Cannot learn", daemon.Log())
			assert.False(t, n.cordoned())
		})
	}
}

func TestTheNoticesTimeIsTheDeadlineByTheProvidersClock(t *testing.T) {
	n := newNode(t)
	n.blockedPod("web", grace(1))
	_, metadata := n.inCloud("aws", "--drain-timeout=10s")
	const skew = -5 * time.Hour
	notice := lab.SpotNotice("terminate", skew+300*time.Second)
	metadata.Handle(lab.AWSSpot, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Date", time.Now().Add(skew).UTC().Format(http.TimeFormat))
		_, _ = w.Write([]byte(notice))
	})
	n.untilStatusSays("blocked by")
	assert.InDelta(t, 250, n.json("status")["secondsLeft"], 52)

	metadata.Set(lab.AWSSpot, lab.SpotNotice("terminate", 8*time.Second))
	n.untilPodsAre()
}

func TestAWithdrawnNoticeBringsTheNodeBack(t *testing.T) {
	n := newNode(t)
	n.blockedPod("web")
	daemon, metadata := n.inCloud("aws")
	metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "active", 10*time.Minute))
	n.untilStatusSays("blocked by")

	// A service that fails has withdrawn nothing.
	metadata.Handle(lab.AWSMaintenance, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) })
	metadata.WaitUntilRead(t, lab.AWSMaintenance)
	assert.True(t, n.cordoned())

	metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("system-reboot", "canceled", 10*time.Minute))
	daemon.WaitForLog(t, "Uncordoned")
	assert.False(t, n.cordoned())
	assert.Equal(t, []string{"web"}, n.pods())
	assert.Equal(t, "cancelled", n.json("report")["outcome"])
}

func TestADepartureThatWasCalledOffLeavesTheNodeAlone(t *testing.T) {
	for name, c := range map[string]struct {
		flags []string
		says  string
	}{
		"no second cordon": {says: "Uncordoned"},
		"no deletion":      {flags: []string{"--uncordon=false"}, says: "withdrew its notice"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			// The departure stands at its first look at the pods until it has been called off.
			calledOff := make(chan struct{})
			n.interpose(func(w http.ResponseWriter, r *http.Request, api http.Handler) {
				if strings.HasSuffix(r.URL.Path, "/pods") {
					select {
					case <-calledOff:
					case <-r.Context().Done():
					}
				}
				api.ServeHTTP(w, r)
			})
			daemon, metadata := n.inCloud("aws", c.flags...)
			metadata.Set(lab.AWSMaintenance, lab.MaintenanceNotice("instance-retirement", "active", 10*time.Minute))
			daemon.WaitForLog(t, "Cordoned Node")
			metadata.Handle(lab.AWSMaintenance, func(w http.ResponseWriter, _ *http.Request) {
				time.Sleep(50 * time.Millisecond) // The withdrawal then falls between two of the departure's looks at its state.
				_, _ = w.Write([]byte(lab.MaintenanceNotice("instance-retirement", "canceled", 10*time.Minute)))
			})
			daemon.WaitForLog(t, c.says)
			close(calledOff)

			time.Sleep(2 * time.Second) // Nothing says when it has stopped.
			assert.NotNil(t, n.object())
			assert.Equal(t, 1, strings.Count(daemon.Log(), "Cordoned Node"))
			assert.Equal(t, "cancelled", n.json("report")["outcome"])
		})
	}
}

func TestABrokenMetadataServiceIsReportedAndRecoveredFrom(t *testing.T) {
	for platform, c := range map[string]struct{ path, notice string }{
		"aws":   {lab.AWSSpot, lab.SpotNotice("terminate", 10*time.Minute)},
		"azure": {lab.AzureEvents, lab.AzureNotice("Terminate", "vm-1", 10*time.Minute)},
		"gcp":   {lab.GCPPreempted, "TRUE"},
	} {
		t.Run(platform, func(t *testing.T) {
			n := newNode(t)
			daemon, metadata := n.inCloud(platform)
			metadata.WaitUntilRead(t, c.path)
			elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Metadata-Flavor", "Google")
				_, _ = w.Write([]byte(c.notice))
			}))
			defer elsewhere.Close()
			faults := []http.HandlerFunc{
				func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
				func(w http.ResponseWriter, _ *http.Request) { http.Error(w, c.notice, http.StatusServiceUnavailable) },
				func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>TRUE</html>")) },
				func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("{}")) },
				func(w http.ResponseWriter, _ *http.Request) {
					_, _ = w.Write([]byte(c.notice + strings.Repeat(" ", 1<<20)))
				},
				func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, elsewhere.URL, http.StatusFound) },
			}
			var asked atomic.Int64
			metadata.Handle(c.path, func(w http.ResponseWriter, r *http.Request) { faults[min(int(asked.Add(1)), len(faults))-1](w, r) })
			n.until("every fault", func() bool { return int(asked.Load()) > len(faults) })
			assert.Equal(t, 1, strings.Count(daemon.Log(), "Cannot learn of"))
			require.False(t, n.cordoned())

			metadata.Set(c.path, c.notice)
			daemon.WaitForLog(t, "Deleted Node")
		})
	}
}

func TestMetadataIsAskedThroughNoProxy(t *testing.T) {
	n := newNode(t)
	// Go never proxies loopback, so this is another address of the lab's own.
	lab.MustRun(t, "ip", "address", "replace", "192.0.2.1/32", "dev", "lo")
	metadata := lab.StartMetadata(t, "192.0.2.1:0")
	metadata.Set(lab.GCPPreempted, "TRUE")
	command := n.command("scuttle", "--platform=gcp", "--metadata-url", metadata.URL)
	command.Env = append(os.Environ(), "HTTP_PROXY=http://127.0.0.1:1", "NO_PROXY=", "no_proxy=")
	lab.Start(t, command).WaitForLog(t, "Deleted Node")
}
