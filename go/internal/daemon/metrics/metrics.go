// Package metrics serves the daemon's Prometheus metrics, most of them read from the state file.
package metrics

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"slipway/internal/fleet/member"
	"slipway/internal/fleet/reboot"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
)

// Sources are what the gauges are read from.
type Sources struct {
	Version    string
	Store      *state.Store
	Inhibiting func() bool
	Systems    func() (reboot.Systems, error)
	// Certificate returns nil for a credential of another kind.
	Certificate func() *x509.Certificate
}

// Server serves /metrics.
type Server struct {
	Sources
	address          string
	metadataFailures prometheus.Counter
}

// ParseAddress reads [HOST:]PORT, in which a missing host means loopback.
func ParseAddress(address string) (string, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 {
		return "", fmt.Errorf("%q has no port: write it like 9753 or 192.0.2.11:9753", strings.TrimPrefix(address, ":"))
	}
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), nil
}

// New returns a server for an address from ParseAddress.
func New(address string, sources Sources) *Server {
	return &Server{
		Sources: sources, address: address,
		metadataFailures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "slipway_metadata_failures_total", Help: "Questions to the metadata service without a usable answer.",
		}),
	}
}

// CountMetadataFailure notes a question to the metadata service that got no usable answer.
func (s *Server) CountMetadataFailure() { s.metadataFailures.Inc() }

// Serve serves until the context ends. An address that is taken, or not up yet, must not cost the node
// its daemon, so it is tried again.
func (s *Server) Serve(ctx context.Context) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(s.metadataFailures, s)
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true}))
	server := &http.Server{Addr: s.address, Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	var log logonce.Logger
	_ = retry.Do(ctx, retry.Backoff(2*time.Second, 2*time.Second), func(ctx context.Context) error { // It ends only with the context.
		err := server.ListenAndServe()
		if ctx.Err() == nil {
			log.Warn("Cannot serve metrics, and will keep trying: " + err.Error())
		}
		return err
	})
}

// Describe describes nothing, since some gauges exist only after a first departure.
func (*Server) Describe(chan<- *prometheus.Desc) {}

// Collect reads the gauges from the state.
func (s *Server) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("slipway_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	view, _ := s.Store.View() // The daemon reports and replaces an unreadable file.
	last, status := report.Of(view), report.DepartureStatus(view)

	gauge("build_info", "The running version.", 1, prometheus.Labels{"version": s.Version})
	gauge("inhibitor_held", "Whether a shutdown would wait for the drain.", truth(s.Inhibiting()), nil)
	gauge("node_recorded", "Whether the Node is on record, so that its deletion can be proven.", truth(view.Record != nil), nil)
	gauge("departure_left_seconds", "The time left to the running departure.", status.SecondsLeft, nil)
	gauge("departure_waits", "The pods and volumes that this boot's departure waits for.", float64(len(status.Waiting)), nil)

	systems, _ := s.Systems() // The status on the Node says why they cannot be read.
	activity, _ := report.ActivityOf(view, "")
	gauge("reboot_needed", "Whether the timer would reboot the node.", truth(systems.Need.Reason != ""), nil)
	gauge("system_outdated", "Whether the next system differs from the booted one.", truth(systems.Booted.Path != systems.Next.Path), nil)
	gauge("reboot_blocked", "Whether a reboot is waiting for a gate or a slot, or has given up or backed out.",
		truth(activity == member.Waiting || activity == member.Blocked), nil)
	gauge("rolled_back", "Whether the node was rolled back, and has got no other system since.", truth(view.Generations.Unmended(systems.Booted, systems.Next) != nil), nil)
	gauge("slot_held_seconds", "For how long a departure has had its slot in the fleet lock.", slotHeld(view).Seconds(), nil)
	if certificate := s.Certificate(); certificate != nil {
		gauge("certificate_expiry_time_seconds", "When the node's client certificate expires.", float64(certificate.NotAfter.Unix()), nil)
	}

	for _, outcome := range report.Outcomes {
		gauge("last_departure_outcome", "1 for the outcome of the last or running departure.",
			truth(last.Outcome == outcome), prometheus.Labels{"outcome": string(outcome)})
	}
	if last.Outcome == report.None {
		return
	}
	forced := 0.0
	for _, pod := range last.Pods {
		forced += truth(pod.Forced)
	}
	gauge("last_departure_start_time_seconds", "When the last departure began.", float64(last.Began.Unix()), nil)
	gauge("last_departure_duration_seconds", "How long the last departure took.", last.Seconds, nil)
	gauge("last_departure_forced_pods", "The pods that the last departure deleted while they were blocked.", forced, nil)
}

func slotHeld(view state.View) time.Duration {
	if last := view.Departure; last != nil && last.HoldsSlot {
		return time.Since(last.Began)
	}
	return 0
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
