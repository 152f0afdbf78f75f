// Package guard keeps one nameserver first in a resolv.conf that another agent owns.
package guard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"slipway/internal/dns/resolvconf"
	"slipway/internal/host/atomicfile"
	"slipway/internal/host/retry"
	"slipway/internal/host/textfile"
)

const (
	// Reading the file by its name sees rewrites, renames, links and mounts alike, as no one watch does.
	interval = 100 * time.Millisecond
	// So long we wait for a writer to close the file.
	writerPatience = 10 * time.Second
)

// Options say what to guard.
type Options struct {
	File         string
	Nameserver   netip.Addr
	Fallback     []netip.Addr // Upstreams for when the provider names none.
	Ignore       []netip.Addr // Never taken for the provider's servers.
	UpstreamFile string       // Where to keep a resolv.conf without local servers or ours, if anywhere.
}

// Guard guards one file.
type Guard struct {
	Options
	target    string // The file behind any links.
	seen      content
	seenSince time.Time
	backoff   backoff
	warned    map[string]bool // About the content in seen.
}

// New checks that the files can be used, and changes nothing.
func New(options Options) (*Guard, error) {
	for _, path := range []string{options.File, options.UpstreamFile} {
		if path == "" {
			continue
		}
		if _, err := read(path); err != nil {
			return nil, err
		}
		if err := checkWritable(path); err != nil {
			return nil, err
		}
	}
	if options.UpstreamFile != "" && resolve(options.UpstreamFile) == resolve(options.File) {
		return nil, fmt.Errorf("%s is the guarded file itself: keep the upstreams in another", options.UpstreamFile)
	}
	return &Guard{Options: options, warned: map[string]bool{}}, nil
}

func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if absolute, err := filepath.Abs(path); err == nil {
		return absolute
	}
	return path
}

// Run guards the file until the context ends, and then restores it. It calls ready after its first pass.
func (g *Guard) Run(ctx context.Context, ready func()) error {
	slog.Info(fmt.Sprintf("Guarding %s for the nameserver %s", g.File, g.Nameserver))
	g.step(time.Now())
	for first := true; ; first = false {
		if !retry.Sleep(ctx, interval) {
			return g.restore()
		}
		g.step(time.Now())
		if first {
			ready()
		}
	}
}

func (g *Guard) restore() error {
	if err := errors.Join(restore(g.target), restore(resolve(g.File))); err != nil {
		return fmt.Errorf("cannot restore %s: %w", g.File, err)
	}
	slog.Info(g.File + " is the provider's again")
	return nil
}

func (g *Guard) step(now time.Time) {
	if err := g.repair(now); err != nil && !errors.Is(err, errChanged) {
		g.warn(fmt.Sprintf("Cannot guard %s for now: %v", g.File, err))
	}
}

func (g *Guard) warn(message string) {
	if !g.warned[message] {
		g.warned[message] = true
		slog.Warn(message)
	}
}

func (g *Guard) repair(now time.Time) error {
	if former, target := g.target, resolve(g.File); target != former {
		g.target = target
		// A file that has become a link leads to the new target, which is then repaired again.
		if former != "" {
			if err := restore(former); err != nil {
				slog.Warn(fmt.Sprintf("Cannot restore %s, to which %s no longer leads: %v", former, g.File, err))
			}
		}
	}
	current, err := read(g.target)
	if err != nil {
		return err
	}
	provider := original(current)
	upstreams := g.upstreams(provider)
	wanted := g.guarded(provider)

	// Act only on what has been read twice, and not on a file that is half written.
	if current != g.seen || g.seenSince.IsZero() {
		g.seen, g.seenSince = current, now
		clear(g.warned)
		if wanted != current {
			if delay := g.backoff.undone(now, fmt.Sprint(upstreams)); delay > 0 {
				slog.Warn(fmt.Sprintf("Another program undoes each repair of %s: waiting %s. Give it the nameserver %s, or stop it",
					g.File, delay, g.Nameserver))
			}
		}
		return nil
	}
	if wanted != current && now.Sub(g.seenSince) < writerPatience && isBeingWritten(g.target) {
		return nil
	}

	if len(upstreams) == 0 {
		g.warn(fmt.Sprintf("%s names no server to follow %s, so it stays as the provider has it. Give --fallback to have one",
			g.File, g.Nameserver))
	}
	config := resolvconf.Parse(provider.text)
	if slices.Contains(config.Options, "rotate") {
		g.warn(fmt.Sprintf("%s has the option rotate, so %s is not always asked first. Remove the option", g.File, g.Nameserver))
	}
	config.Nameservers = slices.DeleteFunc(slices.Clone(upstreams), resolvconf.IsLocal)
	upstreamErr := g.writeUpstreams(config)
	if wanted == current || now.Before(g.backoff.until) {
		return upstreamErr
	}
	if textfile.Size(len(wanted.text)) > resolvconf.MaxSize {
		return fmt.Errorf("it would grow past %s: shorten it", resolvconf.MaxSize)
	}
	if err := replace(g.target, current, wanted); err != nil {
		return err
	}
	g.seen = wanted
	g.backoff.wrote(now, fmt.Sprint(upstreams))
	slog.Info(fmt.Sprintf("%s now lists %v", g.File, resolvconf.Parse(wanted.text).Nameservers))
	return upstreamErr
}

// writeUpstreams keeps the last servers that it knew when the provider names none.
func (g *Guard) writeUpstreams(config resolvconf.Config) error {
	if g.UpstreamFile == "" {
		return nil
	}
	old, err := os.ReadFile(g.UpstreamFile)
	if len(config.Nameservers) == 0 {
		g.warn(fmt.Sprintf("%s names no server that pods can reach, so %s gets none from it", g.File, g.UpstreamFile))
	}
	if err == nil && (len(config.Nameservers) == 0 || string(old) == config.String()) {
		return nil
	}
	return atomicfile.Write(g.UpstreamFile, []byte(config.String()), 0o644)
}
