package notice

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"time"
)

// azureFirstAnswer is how long the first request may take, since it turns scheduled events on.
const azureFirstAnswer = 150 * time.Second

const azureEventsPath = "/metadata/scheduledevents?api-version=2020-07-01"

// azureEnds has the events that take a machine down, and whether it stays down. Freeze only pauses it.
var azureEnds = map[string]bool{"Reboot": false, "Redeploy": false, "Preempt": true, "Terminate": true}

type azure struct {
	service  service
	name     string
	answered bool
	// scheduled are the events of the last answer that were listed before they began.
	scheduled map[string]bool
}

func (a *azure) sources() []source { return []source{{"scheduled events", a.events}} }

func (a *azure) events(ctx context.Context) ([]Notice, error) {
	q := question{method: http.MethodGet, header: "Metadata", value: "true"}
	if a.name == "" {
		q.path = "/metadata/instance/compute/name?api-version=2021-02-01&format=text"
		reply, err := a.service.ask(ctx, q)
		if err != nil {
			return nil, err
		}
		if name := reply.text(); name == "" || strings.ContainsAny(name, " \n<{\"") {
			return nil, nonsense(reply)
		}
		a.name = reply.text()
	}
	if q.path = azureEventsPath; !a.answered {
		q.timeout = azureFirstAnswer
	}
	reply, err := a.service.ask(ctx, q)
	if err != nil {
		return nil, err
	}
	a.answered = true
	return a.parse(reply)
}

// parse picks this machine's events from those of its whole availability set or placement group.
func (a *azure) parse(reply answer) (notices []Notice, err error) {
	var document struct {
		Events []struct {
			EventID, EventType, EventStatus, NotBefore string
			Resources                                  []string
		}
	}
	if json.Unmarshal(reply.body, &document) != nil || document.Events == nil {
		return nil, nonsense(reply)
	}
	scheduled := map[string]bool{}
	for _, event := range document.Events {
		ends, known := azureEnds[event.EventType]
		if !known || !slices.ContainsFunc(event.Resources, func(resource string) bool { return strings.EqualFold(resource, a.name) }) {
			continue
		}
		at, timeErr := time.Parse(time.RFC1123, event.NotBefore)
		if event.EventStatus == "Started" {
			at = reply.now
		} else if timeErr != nil || event.EventStatus != "Scheduled" {
			err = nonsense(reply)
			continue
		}
		scheduled[event.EventID] = event.EventStatus == "Scheduled" || a.scheduled[event.EventID]
		notices = append(notices, Notice{
			ID: event.EventID, What: "Azure has scheduled " + event.EventType, Due: reply.due(at), Ends: ends,
			Unannounced: !scheduled[event.EventID],
			// An approval starts the event on every machine that it lists, drained or not.
			Approvable: event.EventStatus == "Scheduled" && len(event.Resources) == 1,
		})
	}
	a.scheduled = scheduled
	return notices, err
}

// Approve lets Azure begin an event at once. Otherwise it gives a machine that asks for events all of their notice.
func (o Options) Approve(ctx context.Context, id string) error {
	body, err := json.Marshal(map[string]any{"StartRequests": []map[string]string{{"EventId": id}}})
	if err != nil {
		return err
	}
	service := o.service()
	defer service.client.CloseIdleConnections()
	_, err = service.ask(ctx, question{method: http.MethodPost, path: azureEventsPath, header: "Metadata", value: "true", body: body})
	return err
}
