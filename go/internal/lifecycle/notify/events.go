package notify

import (
	"context"

	"slipway/internal/kube"
)

// Events records events as Kubernetes Events on the Node.
func Events(client *kube.Client) Sink {
	return Sink{Action: "record an Event", Send: func(ctx context.Context, event Event) error {
		return client.RecordEvent(ctx, event.Reason, event.Message, event.Warning)
	}}
}
