package notice

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"
)

// gcpPreemptionNotice is counted from when the notice was first seen, since Google gives no time with it.
const gcpPreemptionNotice = 30 * time.Second

type gcp struct {
	service service
	// untimed is the time for maintenance, which comes between a minute and an hour after its notice.
	untimed time.Duration
}

func (g *gcp) sources() []source {
	return []source{
		g.source("preemption", "preempted", "TRUE", []string{"FALSE"}, gcpPreemptionNotice,
			Notice{ID: "preempted", What: "Google will preempt this instance", Ends: true}),
		g.source("host maintenance", "maintenance-event", "TERMINATE_ON_HOST_MAINTENANCE", []string{"NONE", "MIGRATE_ON_HOST_MAINTENANCE"},
			g.untimed, Notice{ID: "maintenance", What: "Google will stop this instance for maintenance"}),
	}
}

// source watches a key whose value is either the alarm or one of the harmless ones.
func (g *gcp) source(name, key, alarm string, harmless []string, warning time.Duration, notice Notice) source {
	return source{name, func(ctx context.Context) ([]Notice, error) {
		reply, err := g.service.ask(ctx, question{
			method: http.MethodGet, path: "/computeMetadata/v1/instance/" + key, header: "Metadata-Flavor", value: "Google",
		})
		switch {
		case err != nil:
			return nil, err
		case reply.header.Get("Metadata-Flavor") != "Google":
			return nil, errors.New("what answered is not Google's metadata service: check --platform")
		case reply.text() == alarm:
			if notice.Due == 0 {
				notice.Due, notice.Untimed = reply.uptime+warning, true
			}
			return []Notice{notice}, nil
		case slices.Contains(harmless, reply.text()):
			notice.Due = 0
			return nil, nil
		}
		return nil, nonsense(reply)
	}}
}

// PowerOffLimit returns how long a platform lets a machine take after its power button, or 0 if that is not known.
func PowerOffLimit(platform string) time.Duration {
	if platform == "gcp" {
		return 120 * time.Second
	}
	return 0
}
