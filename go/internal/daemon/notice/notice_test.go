package notice

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestWatchLeavesNothingRunning(t *testing.T) {
	defer goleak.VerifyNone(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Metadata-Flavor", "Google")
		_, _ = w.Write([]byte("TRUE"))
	}))
	defer server.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	changes := make(chan []Notice)
	go Watch(ctx, Options{Platform: "gcp", URL: server.URL, Lead: time.Hour}, changes)
	require.True(t, (<-changes)[0].Ends)
}

func FuzzReplies(f *testing.F) {
	f.Add(`{"action": "terminate", "time": "9999-01-01T00:00:00Z"}`)
	f.Add(`[{"Code": "system-reboot", "State": "active", "NotBefore": "21 Jan 2019 09:00:43 GMT"}, {"Code": "instance-stop", "State": "active"}]`)
	f.Add(`{"Events": [{"EventType": "Preempt", "EventStatus": "Started", "Resources": ["vm"]}]}`)
	f.Add(`{"noticeTime": "2020-01-01T00:00:00Z"}`)
	f.Fuzz(func(t *testing.T, body string) {
		reply := answer{body: []byte(body), now: time.Unix(1_800_000_000, 0), uptime: time.Hour}
		for _, parse := range []func(answer) ([]Notice, error){
			spotAction, scheduledMaintenance, new(aws).lifecycleState, rebalanceAdvice,
			(&azure{name: "vm"}).parse,
		} {
			notices, err := parse(reply)
			if err != nil {
				require.Less(t, len(err.Error()), 1000)
			}
			for _, notice := range notices {
				require.NotEmpty(t, notice.What)
				require.Less(t, notice.Due.Abs(), 101*365*24*time.Hour, "the time has overflowed")
			}
		}
	})
}

func TestAnAzureEventIsUnannouncedOnlyIfItWasNeverSeenScheduled(t *testing.T) {
	source := &azure{name: "vm"}
	unannounced := func(id, status string) bool {
		notices, err := source.parse(answer{body: fmt.Appendf(nil,
			`{"Events": [{"EventId": %q, "EventType": "Reboot", "EventStatus": %q, "NotBefore": "Mon, 19 Sep 2016 18:29:47 GMT", "Resources": ["vm"]}]}`,
			id, status)})
		require.NoError(t, err)
		return notices[0].Unannounced
	}
	require.False(t, unannounced("planned", "Scheduled"))
	require.False(t, unannounced("planned", "Started"))
	require.False(t, unannounced("planned", "Started"))
	require.True(t, unannounced("failure", "Started"))
	require.True(t, unannounced("failure", "Started"))
}
