package notify

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"slipway/internal/lifecycle/state"
)

// SlackAPI is the base address of Slack's Web API.
const SlackAPI = "https://slack.com/api"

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
