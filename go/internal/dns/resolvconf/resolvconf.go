// Package resolvconf reads resolv.conf. It never writes one.
package resolvconf

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"slipway/internal/host/textfile"
)

const (
	// MaxServers is how many nameservers glibc, musl and Go use. They ignore the rest.
	MaxServers = 3
	// MaxSize is the size of the largest file that is read.
	MaxSize = 64 * textfile.KiB
)

// Config is what a resolv.conf says.
type Config struct {
	Nameservers []netip.Addr // In order, without repeats, and also those beyond MaxServers.
	Search      []string     // From the last search or domain line.
	Options     []string     // From all options lines.
}

// Used returns the nameservers that a resolver asks.
func (c Config) Used() []netip.Addr { return c.Nameservers[:min(len(c.Nameservers), MaxServers)] }

// Fields returns the words of one line, without a byte order mark or a comment.
func Fields(line string) []string {
	if comment := strings.IndexAny(line, "#;"); comment >= 0 {
		line = line[:comment]
	}
	return strings.Fields(strings.ReplaceAll(line, "\ufeff", ""))
}

// Nameserver returns the address on a nameserver line, and false for any other line.
func Nameserver(line string) (netip.Addr, bool) {
	fields := Fields(line)
	if len(fields) < 2 || fields[0] != "nameserver" {
		return netip.Addr{}, false
	}
	address, err := netip.ParseAddr(fields[1])
	return address.Unmap(), err == nil
}

// IsLocal reports whether an address means "this host", and so another machine inside each pod.
func IsLocal(address netip.Addr) bool { return address.IsLoopback() || address.IsUnspecified() }

// Parse skips the lines that it does not understand, as resolvers do.
func Parse(text string) Config {
	var config Config
	for line := range strings.Lines(text) {
		if address, ok := Nameserver(line); ok && !slices.Contains(config.Nameservers, address) {
			config.Nameservers = append(config.Nameservers, address)
		}
		switch fields := Fields(line); {
		case len(fields) < 2:
		case fields[0] == "search":
			config.Search = fields[1:]
		case fields[0] == "domain":
			config.Search = fields[1:2]
		case fields[0] == "options":
			config.Options = append(config.Options, fields[1:]...)
		}
	}
	return config
}

// String returns the configuration as a file.
func (c Config) String() string {
	var text strings.Builder
	for _, address := range c.Nameservers {
		text.WriteString("nameserver " + address.String() + "\n")
	}
	if len(c.Search) > 0 {
		text.WriteString("search " + strings.Join(c.Search, " ") + "\n")
	}
	if len(c.Options) > 0 {
		text.WriteString("options " + strings.Join(c.Options, " ") + "\n")
	}
	return text.String()
}

// Read parses the file at path. The error for a missing one matches fs.ErrNotExist.
func Read(path string) (Config, error) {
	text, err := ReadText(path)
	return Parse(text), err
}

// ReadText returns the content of the file at path, which must be a regular one of at most MaxSize bytes.
func ReadText(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a regular file: name a resolv.conf", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return ReadOpen(file)
}

// ReadOpen is ReadText for a file that is open already.
func ReadOpen(file *os.File) (string, error) {
	content, err := textfile.ReadAll(file.Name(), file, MaxSize)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: name a resolv.conf", err)
	case slices.Contains(content, 0):
		return "", fmt.Errorf("%s is binary or UTF-16, which no resolver reads: save it as plain text", file.Name())
	case slices.Contains(content, '\r') && !slices.Contains(content, '\n'):
		return "", fmt.Errorf("%s ends its lines with CR alone, which no resolver reads: save it with LF", file.Name())
	}
	return string(content), nil
}
