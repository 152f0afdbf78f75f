package lab

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The paths of the notices.
const (
	AWSSpot        = "/latest/meta-data/spot/instance-action"
	AWSMaintenance = "/latest/meta-data/events/maintenance/scheduled"
	AzureEvents    = "/metadata/scheduledevents"
	GCPPreempted   = "/computeMetadata/v1/instance/preempted"
	GCPMaintenance = "/computeMetadata/v1/instance/maintenance-event"
)

// Metadata stands in for all three providers' metadata services, and insists on each one's headers.
type Metadata struct {
	URL string

	mutex    sync.Mutex
	handlers map[string]http.HandlerFunc
	asked    map[string]int
	session  int
}

// StartMetadata serves on an address of the lab, with no notice yet. The Azure machine's name is "vm-1".
func StartMetadata(t testing.TB, address string) *Metadata {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	m := &Metadata{handlers: map[string]http.HandlerFunc{}, asked: map[string]int{}}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: m}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	m.URL = server.URL
	m.Set("/metadata/instance/compute/name", "vm-1")
	m.Set(AzureEvents, `{"DocumentIncarnation": 1, "Events": []}`)
	m.Set(GCPPreempted, "FALSE")
	m.Set(GCPMaintenance, "NONE")
	return m
}

// Set makes a path answer with a text.
func (m *Metadata) Set(path, text string) {
	m.Handle(path, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(text)) })
}

// Handle gives a path a handler.
func (m *Metadata) Handle(path string, handler http.HandlerFunc) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.handlers[path], m.asked[path] = handler, 0
}

// ExpireToken makes AWS refuse the token that it last gave out.
func (m *Metadata) ExpireToken() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.session++
}

// WaitUntilRead waits until a path's answer has been given, and then asked for again.
func (m *Metadata) WaitUntilRead(t testing.TB, path string) {
	t.Helper()
	Eventually(t, Patience, "two questions for "+path, func() bool {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		return m.asked[path] >= 2
	})
}

func (m *Metadata) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.mutex.Lock()
	handler, token := m.handlers[r.URL.Path], fmt.Sprint("token-", m.session)
	m.asked[r.URL.Path]++
	m.mutex.Unlock()
	under := func(prefix string) bool { return strings.HasPrefix(r.URL.Path, prefix) }
	if under("/computeMetadata/") {
		w.Header().Set("Metadata-Flavor", "Google")
	}
	switch {
	case r.URL.Path == "/latest/api/token" && r.Method == http.MethodPut && r.Header.Get("X-aws-ec2-metadata-token-ttl-seconds") != "":
		_, _ = w.Write([]byte(token))
	case under("/latest/") && r.Header.Get("X-aws-ec2-metadata-token") != token:
		w.WriteHeader(http.StatusUnauthorized)
	case under("/metadata/") && (r.Header.Get("Metadata") != "true" || !r.URL.Query().Has("api-version")),
		under("/computeMetadata/") && r.Header.Get("Metadata-Flavor") != "Google":
		w.WriteHeader(http.StatusBadRequest)
	case handler == nil:
		http.NotFound(w, r)
	default:
		handler(w, r)
	}
}

// SpotNotice returns AWS's answer for an action some time from now.
func SpotNotice(action string, in time.Duration) string {
	return fmt.Sprintf(`{"action": %q, "time": %q}`, action, time.Now().Add(in).UTC().Format(time.RFC3339))
}

// MaintenanceNotice returns AWS's answer for a scheduled event some time from now.
func MaintenanceNotice(code, state string, in time.Duration) string {
	return fmt.Sprintf(`[{"Code": %q, "State": %q, "EventId": "instance-event-1", "NotBefore": %q}]`,
		code, state, time.Now().Add(in).UTC().Format("2 Jan 2006 15:04:05 GMT"))
}

// AzureNotice returns Azure's answer for an event on a machine some time from now.
func AzureNotice(kind, machine string, in time.Duration) string {
	return fmt.Sprintf(`{"DocumentIncarnation": 2, "Events": [{"EventId": "1", "EventType": %q, "EventStatus": "Scheduled", `+
		`"Resources": [%q], "NotBefore": %q}]}`, kind, machine, time.Now().Add(in).UTC().Format(http.TimeFormat))
}
