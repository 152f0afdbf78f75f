// Package notice learns from a cloud's metadata service that the provider will take this machine away.
package notice

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"slipway/internal/host/boot"
)

const (
	pollInterval = time.Second
	// withdrawnAfter is how many answers running must lack a notice before it counts as withdrawn.
	withdrawnAfter = 3
)

// Notice is an event that takes this machine away.
type Notice struct {
	// ID is the same each time that the provider lists the event.
	ID   string
	What string
	// Due is the uptime at which it happens.
	Due time.Duration
	// Untimed says that the provider gives no time, so that Due is our own estimate.
	Untimed bool
	// Ends says that the machine will not come back.
	Ends bool
	// Advice says that the provider only guesses that it will take the machine. It has no time.
	Advice bool
	// Unannounced says that the event had begun when it was first seen, as it has after the failure of a host.
	Unannounced bool
	// Approvable says that the event waits for its time, and concerns no other machine.
	Approvable bool
}

// Jitter is how far a time that is worked out anew from each answer can move without having changed.
const Jitter = 5 * time.Second

// Describe says what happens and when, as seen at an uptime.
func (n Notice) Describe(now time.Duration) string {
	if left := (n.Due - now).Round(time.Second); left > 0 {
		return fmt.Sprintf("%s in %s", n.What, left)
	}
	return n.What + " now"
}

// source is one question to a metadata service. Each is asked apart, so that a slow one hides no other.
type source struct {
	name string
	ask  func(context.Context) ([]Notice, error)
}

// Options say whom to ask, and what to act on.
type Options struct {
	// Platform is aws, azure or gcp.
	Platform string
	// URL replaces the platform's own base address.
	URL string
	// Rebalance acts on AWS's advice that a spot instance is at risk.
	Rebalance bool
	// Lead is how near an event must be.
	Lead time.Duration
	// Untimed is the time that an event without one gets. It must not exceed Lead.
	Untimed time.Duration
	// Failed, if set, is called for each question that gets no usable answer.
	Failed func()
}

// Platforms are the values of Options.Platform.
var Platforms = []string{"aws", "azure", "gcp"}

// linkLocalURL is where all three providers serve metadata. An address needs no working DNS.
const linkLocalURL = "http://169.254.169.254"

func (o Options) service() service { return newService(cmp.Or(o.URL, linkLocalURL)) }

func (o Options) sources() []source {
	service := o.service()
	switch o.Platform {
	case "aws":
		return (&aws{service: service, untimed: o.Untimed}).sources(o.Rebalance)
	case "azure":
		return (&azure{service: service}).sources()
	}
	return (&gcp{service: service, untimed: o.Untimed}).sources()
}

type reply struct {
	source  int
	notices []Notice
}

// Watch sends the notices to act on whenever they change, until the context ends. A
// service that fails changes nothing: it neither starts a drain nor calls one off.
func Watch(ctx context.Context, options Options, changes chan<- []Notice) {
	sources := options.sources()
	replies := make(chan reply)
	for i, source := range sources {
		go options.poll(ctx, i, source, replies)
	}
	near := make([][]Notice, len(sources))
	// absent counts each source's answers without a near notice since its last with one.
	absent := make([]int, len(sources))
	var sent []Notice
	for told := false; ; {
		select {
		case <-ctx.Done():
			return
		case r := <-replies:
			found := slices.DeleteFunc(r.notices, func(n Notice) bool { return n.Due-boot.Uptime() > options.Lead })
			if absent[r.source]++; len(found) > 0 {
				near[r.source], absent[r.source] = found, 0
			} else if absent[r.source] >= withdrawnAfter {
				near[r.source] = nil
			}
		}
		current := slices.Concat(near...)
		// A daemon that has just started must not take a source that has yet to answer for one without a notice.
		if !told && len(current) == 0 && slices.Min(absent) < withdrawnAfter {
			continue
		}
		if !told || !slices.EqualFunc(current, sent, same) {
			select {
			case changes <- current:
				told, sent = true, current
			case <-ctx.Done():
			}
		}
	}
}

// same ignores the jitter in a time.
func same(a, b Notice) bool {
	moved := (a.Due - b.Due).Abs()
	a.Due = b.Due
	return a == b && moved <= Jitter
}

func (o Options) poll(ctx context.Context, index int, source source, replies chan<- reply) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for failing := false; ; {
		notices, err := source.ask(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && o.Failed != nil {
			o.Failed()
		}
		if err != nil && !failing {
			slog.Warn(fmt.Sprintf("Cannot learn of %s, and will keep trying: %v", source.name, err), "platform", o.Platform)
		} else if err == nil && failing {
			slog.Info("The metadata service tells of "+source.name+" again", "platform", o.Platform)
		}
		if failing = err != nil; !failing || len(notices) > 0 {
			select {
			case replies <- reply{index, notices}:
			case <-ctx.Done():
			}
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
	}
}
