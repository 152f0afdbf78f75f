package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"slipway/internal/host/textfile"
)

// Secret returns a secret when it is needed, so that its file can arrive late or be replaced.
type Secret func() (string, error)

type webhookMessage struct {
	Node    string    `json:"node"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Warning bool      `json:"warning"`
	Time    time.Time `json:"time"`
}

// Webhook posts each event as a JSON object.
func Webhook(address Secret, node string) Sink {
	return Sink{Action: "post to the webhook", Send: func(ctx context.Context, event Event) error {
		target, err := address()
		if err == nil {
			_, err = post(ctx, target, "", webhookMessage{node, event.Reason, event.Message, event.Warning, event.time})
		}
		return err
	}}
}

// rateLimitError is the answer 429, with the time that the server asks us to wait.
type rateLimitError struct{ after time.Duration }

func (rateLimitError) Error() string { return "it answered 429 Too Many Requests" }

// post keeps the address out of its errors: a webhook's is the secret.
func post(ctx context.Context, address, token string, message any) ([]byte, error) {
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil || request.URL.Host == "" {
		return nil, errors.New("its address is not a URL: check the webhook")
	}
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16) // Without one, a second is the least.
		return nil, rateLimitError{time.Duration(max(seconds, 1)) * time.Second}
	case response.StatusCode >= http.StatusMultipleChoices:
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	return textfile.ReadAll("its reply", response.Body, textfile.MiB)
}
