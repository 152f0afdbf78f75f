// Package notify tells people about a departure, without ever making it wait.
package notify

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"time"

	"slipway/internal/host/retry"
)

const (
	queueLength = 64
	sendTimeout = 10 * time.Second
	maxTries    = 5
)

// Event is one step of a departure.
type Event struct {
	// Reason is a word in the style of a Kubernetes Event's.
	Reason  string
	Message string
	Warning bool
	// First says that a new departure begins with this.
	First bool
	// Quiet keeps it out of the log, because the command prints it as its error.
	Quiet bool

	time time.Time
}

// Sink is a place to which events are sent.
type Sink struct {
	// Action completes "Cannot …".
	Action string
	Send   func(context.Context, Event) error
}

// Notifier logs events at once, and sends them to each sink in order, in the background.
type Notifier struct {
	mutex   sync.Mutex
	queues  []chan Event
	senders sync.WaitGroup
	cancel  context.CancelFunc
}

// New starts a notifier. Close it.
func New(sinks ...Sink) *Notifier {
	ctx, cancel := context.WithCancel(context.Background())
	n := &Notifier{cancel: cancel}
	for _, sink := range sinks {
		queue := make(chan Event, queueLength)
		n.queues = append(n.queues, queue)
		n.senders.Go(func() { deliver(ctx, sink, queue) })
	}
	return n
}

func deliver(ctx context.Context, sink Sink, queue <-chan Event) {
	failing := false
	for event := range queue {
		err := send(ctx, sink, event)
		if err != nil && !failing {
			slog.Warn("Cannot " + sink.Action + ": " + err.Error())
		}
		failing = err != nil
	}
}

// send waits for as long as a server that limits its rate asks. Later events wait behind it.
func send(ctx context.Context, sink Sink, event Event) error {
	for tries := 1; ; tries++ {
		limited, cancel := context.WithTimeout(ctx, sendTimeout)
		err := sink.Send(limited, event)
		cancel()
		if limit, is := errors.AsType[rateLimitError](err); !is || tries == maxTries || !retry.Sleep(ctx, limit.after) {
			return err
		}
	}
}

// Notify logs and sends an event. A sink that is too far behind misses it.
func (n *Notifier) Notify(event Event) {
	level := slog.LevelInfo
	if event.Quiet {
		level = slog.LevelDebug
	} else if event.Warning {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, event.Message, "event", event.Reason)
	event.Message, event.time = strings.ReplaceAll(event.Message, "\n", "; "), time.Now().UTC()

	n.mutex.Lock()
	defer n.mutex.Unlock()
	for _, queue := range n.queues {
		select {
		case queue <- event:
		default:
		}
	}
}

// Close gives the sinks some time to catch up.
func (n *Notifier) Close(patience time.Duration) {
	n.mutex.Lock()
	for _, queue := range n.queues {
		close(queue)
	}
	n.queues = nil
	n.mutex.Unlock()

	defer time.AfterFunc(patience, n.cancel).Stop()
	n.senders.Wait()
	n.cancel()
}
