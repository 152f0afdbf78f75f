// Package notify tells people about a departure, without ever making it wait.
package notify

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
)

const (
	queueLength = 64
	sendTimeout = 10 * time.Second
)

// News is one step of a departure.
type News struct {
	// Reason is a word in the style of a Kubernetes Event's.
	Reason  string
	Message string
	Warning bool
	// First says that a new departure begins with this.
	First bool
	// Quiet keeps it out of the log, because the command prints it as its error.
	Quiet bool
}

// Sink is a place to which news is sent.
type Sink struct {
	Name string
	Send func(context.Context, News) error
}

// Announcer logs news at once, and sends it to each sink in order, in the background.
type Announcer struct {
	mutex   sync.Mutex
	queues  []chan News
	senders sync.WaitGroup
	cancel  context.CancelFunc
}

// New starts an announcer. Close it.
func New(sinks ...Sink) *Announcer {
	ctx, cancel := context.WithCancel(context.Background())
	a := &Announcer{cancel: cancel}
	for _, sink := range sinks {
		queue := make(chan News, queueLength)
		a.queues = append(a.queues, queue)
		a.senders.Go(func() { deliver(ctx, sink, queue) })
	}
	return a
}

func deliver(ctx context.Context, sink Sink, queue <-chan News) {
	failing := false
	for news := range queue {
		ctx, cancel := context.WithTimeout(ctx, sendTimeout)
		err := sink.Send(ctx, news)
		cancel()
		if err != nil && !failing {
			slog.Warn("Could not tell " + sink.Name + ": " + err.Error())
		}
		failing = err != nil
	}
}

// Tell announces news. A sink that is too far behind misses it.
func (a *Announcer) Tell(news News) {
	level := slog.LevelInfo
	if news.Quiet {
		level = slog.LevelDebug
	} else if news.Warning {
		level = slog.LevelWarn
	}
	slog.Log(context.Background(), level, news.Message, "event", news.Reason)
	news.Message = strings.ReplaceAll(news.Message, "\n", "; ")

	a.mutex.Lock()
	defer a.mutex.Unlock()
	for _, queue := range a.queues {
		select {
		case queue <- news:
		default:
		}
	}
}

// Close gives the sinks some time to catch up.
func (a *Announcer) Close(patience time.Duration) {
	a.mutex.Lock()
	for _, queue := range a.queues {
		close(queue)
	}
	a.queues = nil
	a.mutex.Unlock()

	defer time.AfterFunc(patience, a.cancel).Stop()
	a.senders.Wait()
	a.cancel()
}
