package notify

import (
	"context"

	"slipway/internal/kube"
)

// Events records news as Kubernetes Events on the Node.
func Events(connect func() (*kube.Client, error)) Sink {
	return Sink{Name: "the API server of an Event", Send: func(ctx context.Context, news News) error {
		client, err := connect()
		if err != nil {
			return err
		}
		return client.RecordEvent(ctx, news.Reason, news.Message, news.Warning)
	}}
}
