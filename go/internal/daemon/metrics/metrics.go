// Package metrics serves the daemon's Prometheus metrics, most of them read from the state file.
package metrics

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/common/expfmt"

	"slipway/internal/host/boot"
	"slipway/internal/host/pause"
	"slipway/internal/lifecycle/report"
	"slipway/internal/lifecycle/state"
)

// Server serves /metrics.
type Server struct {
	address, bootID, version string
	store                    *state.Store

	metadataFailures atomic.Int64
	inhibiting       atomic.Bool
}

// New checks the address, in which a missing host means loopback.
func New(address string, store *state.Store, bootID, version string) (*Server, error) {
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if number, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || number == 0 {
		return nil, fmt.Errorf("%q has no port: write it like 9753 or 192.0.2.11:9753", strings.TrimPrefix(address, ":"))
	}
	return &Server{address: net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port), store: store, bootID: bootID, version: version}, nil
}

// CountMetadataFailure notes a question to the metadata service that got no usable answer.
func (s *Server) CountMetadataFailure() { s.metadataFailures.Add(1) }

// SetInhibiting notes whether the daemon holds logind's inhibitor.
func (s *Server) SetInhibiting(held bool) { s.inhibiting.Store(held) }

// Serve serves until the context ends. An address that is taken, or not up yet, must not cost the node
// its daemon, so it is tried again.
func (s *Server) Serve(ctx context.Context) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
		for _, family := range s.collect() {
			_, _ = expfmt.MetricFamilyToText(w, family) // The scraper knows if it has gone.
		}
	})
	server := &http.Server{Addr: s.address, Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	for told := false; ctx.Err() == nil; told = true {
		if err := server.ListenAndServe(); ctx.Err() == nil && !told {
			slog.Warn("Cannot serve metrics, and will keep trying: " + err.Error())
		}
		pause.For(ctx, 2*time.Second)
	}
}

func (s *Server) collect() (all families) {
	stored, _ := s.store.Load() // The daemon reports and replaces an unreadable file.
	now := boot.Uptime()
	last, status := report.Of(stored.Departure, s.bootID, now), report.StatusOf(stored, s.bootID, now)

	all.gauge("build_info", "The running version.", 1, label("version", s.version))
	all.gauge("inhibitor_held", "Whether a shutdown would wait for the drain.", truth(s.inhibiting.Load()))
	all.gauge("node_recorded", "Whether the Node is on record, so that its deletion can be proven.", truth(stored.Node != nil))
	all.counter("metadata_failures_total", "Questions to the metadata service without a usable answer.",
		float64(s.metadataFailures.Load()))
	all.gauge("departure_left_seconds", "The time left to the running departure.", status.SecondsLeft)
	all.gauge("departure_waits", "The pods and volumes that this boot's departure waits for.", float64(len(status.Waiting)))
	for _, outcome := range report.Outcomes {
		all.gauge("last_departure_outcome", "1 for the outcome of the last or running departure.",
			truth(last.Outcome == outcome), label("outcome", string(outcome)))
	}
	if last.Outcome == report.None {
		return all
	}
	forced := 0.0
	for _, pod := range last.Pods {
		forced += truth(pod.Forced)
	}
	all.gauge("last_departure_start_time_seconds", "When the last departure began.", float64(last.Began.Unix()))
	all.gauge("last_departure_duration_seconds", "How long the last departure took.", last.Seconds)
	all.gauge("last_departure_forced_pods", "The pods that the last departure deleted while they were blocked.", forced)
	return all
}

func truth(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
