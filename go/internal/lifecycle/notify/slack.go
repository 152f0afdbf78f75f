package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"slipway/internal/host/textfile"
	"slipway/internal/lifecycle/state"
)

// SlackAPI is the base address of Slack's Web API.
const SlackAPI = "https://slack.com/api"

// Secret returns a secret when it is needed, so that its file can arrive late or be replaced.
type Secret func() (string, error)

// escaper disarms links and mentions, which Slack writes in angle brackets.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

type slackMessage struct {
	Channel     string `json:"channel,omitempty"`
	Thread      string `json:"thread_ts,omitempty"`
	Text        string `json:"text"`
	Markup      bool   `json:"mrkdwn"`
	LinkNames   bool   `json:"link_names"`
	UnfurlLinks bool   `json:"unfurl_links"`
}

func messageOf(event Event) slackMessage {
	return slackMessage{Text: escaper.Replace(fmt.Sprintf("%.3000s", event.Message))}
}

// SlackWebhook posts events to an incoming webhook.
func SlackWebhook(address Secret) Sink {
	return Sink{Action: "post to Slack", Send: func(ctx context.Context, event Event) error {
		target, err := address()
		if err == nil {
			_, err = post(ctx, target, "", messageOf(event))
		}
		return err
	}}
}

// SlackBot posts events to a channel, with one thread for each departure. The thread is stored with the
// departure, so that it goes on after a crash or the reboot.
func SlackBot(api, channel string, token Secret, store *state.Store) Sink {
	return Sink{Action: "post to Slack", Send: func(ctx context.Context, event Event) error {
		secret, err := token()
		if err != nil {
			return err
		}
		message := messageOf(event)
		message.Channel = channel
		if view, _ := store.View(); view.Departure != nil && !event.First {
			message.Thread = view.Departure.Thread
		}
		body, err := post(ctx, strings.TrimSuffix(api, "/")+"/chat.postMessage", secret, message)
		if err != nil {
			return err
		}
		var reply struct {
			OK        bool
			Error, TS string
		}
		if json.Unmarshal(body, &reply) != nil || !reply.OK {
			return fmt.Errorf("it refused with %.80q: check the token, and that its bot is in the channel", reply.Error)
		}
		if message.Thread == "" {
			// Without it the next message starts a thread, and the departure reports a failure to save.
			_ = store.SetThread(reply.TS)
		}
		return nil
	}}
}

// post keeps the address out of its errors: a webhook's is the secret.
func post(ctx context.Context, address, token string, message slackMessage) ([]byte, error) {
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
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", response.Status)
	}
	return textfile.ReadAll("its reply", response.Body, textfile.MiB)
}
