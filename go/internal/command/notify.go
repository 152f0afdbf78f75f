package command

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/host/textfile"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

const maxSecretSize = 4 * textfile.KiB

func notifyFlags() []urfave.Flag {
	const category = "Slack"
	return []urfave.Flag{
		&urfave.StringFlag{Name: "notify-url-file", TakesFile: true, Usage: "post each event as JSON to the URL in `FILE`"},
		&urfave.StringFlag{Category: category, Name: "channel-id", Usage: "post to the channel `ID`, with a bot token"},
		&urfave.StringFlag{Category: category, Name: "token-file", TakesFile: true, Usage: "read the bot token from `FILE`"},
		&urfave.StringFlag{Category: category, Name: "webhook-file", TakesFile: true, Usage: "read an incoming webhook's URL from `FILE`"},
		&urfave.StringFlag{Category: category, Name: "token", Usage: "the bot `TOKEN`, which every local user can then read"},
		&urfave.StringFlag{Category: category, Name: "webhook", Usage: "the webhook's `URL`, which every local user can then read"},
		&urfave.StringFlag{Category: category, Name: "slack-api", Value: notify.SlackAPI, Usage: "the Web API's base `URL`"},
	}
}

var errSlack = errors.New("posting to Slack needs both --channel-id and --token-file, or else --webhook-file")

func slackSinks(c *urfave.Context, store *state.Store) ([]notify.Sink, error) {
	token, webhook, channel := secret(c, "token", "post to Slack"), secret(c, "webhook", "post to Slack"), c.String("channel-id")
	switch {
	case token != nil && channel != "":
		return []notify.Sink{notify.SlackBot(c.String("slack-api"), channel, token, store)}, nil
	case webhook != nil:
		return []notify.Sink{notify.SlackWebhook(webhook)}, nil
	case token != nil || channel != "":
		return nil, errSlack
	}
	return nil, nil
}

// secret returns the secret of --NAME or --NAME-file, or nil. An unreadable file is only a warning, since
// the node must be drained whoever is told.
func secret(c *urfave.Context, name, action string) notify.Secret {
	if value := c.String(name); value != "" {
		return func() (string, error) { return value, nil }
	}
	path := c.String(name + "-file")
	if path == "" {
		return nil
	}
	read := func() (string, error) {
		text, err := textfile.ReadUpTo(path, maxSecretSize)
		if err != nil {
			return "", fmt.Errorf("%w: check --%s-file", err, name)
		}
		words := strings.Fields(text)
		if len(words) != 1 {
			return "", fmt.Errorf("%s must hold the %s alone", path, name)
		}
		return words[0], nil
	}
	if _, err := read(); err != nil {
		slog.Warn("Cannot " + action + ": " + err.Error())
	}
	return read
}
