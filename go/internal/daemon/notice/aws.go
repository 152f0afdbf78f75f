package notice

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	awsTokenSeconds = "21600"
	awsEventTime    = "2 Jan 2006 15:04:05 MST"
)

// awsEnds has the scheduled events that take an instance down, and whether it is for good.
var awsEnds = map[string]bool{
	"instance-reboot": false, "system-reboot": false, "system-maintenance": false, "instance-stop": false,
	"instance-retirement": true,
}

// aws speaks IMDSv2.
type aws struct {
	service service
	untimed time.Duration

	mutex sync.Mutex
	token string
	// terminatedAt is the uptime at which the state Terminated was first seen.
	terminatedAt time.Duration
}

func (a *aws) sources(rebalance bool) []source {
	sources := []source{
		a.source("spot interruptions", "spot/instance-action", spotAction),
		a.source("scheduled maintenance", "events/maintenance/scheduled", scheduledMaintenance),
		a.source("Auto Scaling terminations", "autoscaling/target-lifecycle-state", a.lifecycleState),
	}
	if rebalance {
		sources = append(sources, a.source("rebalance advice", "events/recommendations/rebalance", rebalanceAdvice))
	}
	return sources
}

func (a *aws) source(name, path string, parse func(answer) ([]Notice, error)) source {
	return source{name, func(ctx context.Context) ([]Notice, error) {
		for rejected := ""; ; {
			token, err := a.session(ctx, rejected)
			if err != nil {
				return nil, err
			}
			reply, err := a.service.ask(ctx, question{
				method: http.MethodGet, path: "/latest/meta-data/" + path, header: "X-aws-ec2-metadata-token", value: token,
			})
			switch {
			case errors.Is(err, statusError(http.StatusUnauthorized)) && rejected == "":
				rejected = token
			case isAbsent(err):
				return nil, nil
			case err != nil:
				return nil, err
			default:
				return parse(reply)
			}
		}
	}}
}

// session returns the token, and gets a new one if there is none or it is the rejected one.
func (a *aws) session(ctx context.Context, rejected string) (string, error) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if a.token != "" && a.token != rejected {
		return a.token, nil
	}
	reply, err := a.service.ask(ctx, question{
		method: http.MethodPut, path: "/latest/api/token", header: "X-aws-ec2-metadata-token-ttl-seconds", value: awsTokenSeconds,
	})
	if err != nil {
		return "", fmt.Errorf("no IMDSv2 token: %w", err)
	}
	if token := reply.text(); token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("no IMDSv2 token: the metadata service's reply is not one")
	}
	a.token = reply.text()
	return a.token, nil
}

func spotAction(reply answer) ([]Notice, error) {
	var spot struct {
		Action string
		Time   time.Time
	}
	if json.Unmarshal(reply.body, &spot) != nil || spot.Time.IsZero() ||
		(spot.Action != "terminate" && spot.Action != "stop" && spot.Action != "hibernate") {
		return nil, nonsense(reply)
	}
	return []Notice{{
		ID: "spot " + spot.Action, What: "AWS will " + spot.Action + " this spot instance",
		Due: reply.due(spot.Time), Ends: spot.Action == "terminate",
	}}, nil
}

func scheduledMaintenance(reply answer) (notices []Notice, err error) {
	var events []struct{ Code, State, EventID, NotBefore string }
	if len(reply.text()) > 0 && json.Unmarshal(reply.body, &events) != nil {
		return nil, nonsense(reply)
	}
	for _, event := range events {
		ends, known := awsEnds[event.Code]
		if !known || !strings.EqualFold(event.State, "active") {
			continue
		}
		at, timeErr := time.Parse(awsEventTime, event.NotBefore)
		if timeErr != nil {
			err = nonsense(reply)
			continue
		}
		notices = append(notices, Notice{ID: event.EventID, What: "AWS has scheduled " + event.Code, Due: reply.due(at), Ends: ends})
	}
	return notices, err
}

// lifecycleState has no time: that is the lifecycle hook's, which the instance cannot see.
func (a *aws) lifecycleState(reply answer) ([]Notice, error) {
	if reply.text() != "Terminated" {
		a.terminatedAt = 0
		return nil, nil
	}
	a.terminatedAt = cmp.Or(a.terminatedAt, reply.uptime)
	return []Notice{{
		ID: "autoscaling", What: "Auto Scaling will terminate this instance", Due: a.terminatedAt + a.untimed, Untimed: true, Ends: true,
	}}, nil
}

func rebalanceAdvice(reply answer) ([]Notice, error) {
	var advice struct{ NoticeTime time.Time }
	if json.Unmarshal(reply.body, &advice) != nil || advice.NoticeTime.IsZero() {
		return nil, nonsense(reply)
	}
	id := "rebalance " + advice.NoticeTime.UTC().Format(time.RFC3339)
	return []Notice{{ID: id, What: "AWS advises emptying this spot instance", Advice: true}}, nil
}
