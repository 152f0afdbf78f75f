package notice

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"slipway/internal/host/boot"
	"slipway/internal/host/textfile"
)

const (
	maxReplySize = 256 * textfile.KiB
	askTimeout   = 2 * time.Second
)

// statusError is an HTTP status other than 200.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the metadata service answered %d %s", int(s), http.StatusText(int(s)))
}

func isAbsent(err error) bool { return errors.Is(err, statusError(http.StatusNotFound)) }

// service is a metadata service. It is asked directly: through no proxy, and following no redirect.
type service struct {
	url    string
	client *http.Client
}

func newService(url string) service {
	return service{strings.TrimSuffix(url, "/"), &http.Client{
		Transport:     &http.Transport{MaxIdleConnsPerHost: 4, MaxResponseHeaderBytes: 64 << 10, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

type question struct {
	method, path  string
	header, value string
	body          []byte
	timeout       time.Duration
}

// answer is a reply's body, and when it came.
type answer struct {
	body   []byte
	header http.Header
	// now is the provider's own time, if it gave one, and uptime is ours at that moment.
	now    time.Time
	uptime time.Duration
}

func (a answer) text() string { return strings.TrimSpace(string(a.body)) }

// due turns one of the provider's times into an uptime.
func (a answer) due(at time.Time) time.Duration {
	const century = 100 * 365 * 24 * time.Hour // Keeps the sum from overflowing.
	return a.uptime + max(min(at.Sub(a.now), century), -century)
}

func (s service) ask(ctx context.Context, q question) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, max(q.timeout, askTimeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, q.method, s.url+q.path, bytes.NewReader(q.body))
	if err != nil {
		return answer{}, err
	}
	if q.value != "" {
		request.Header.Set(q.header, q.value)
	}
	if q.body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	response, err := s.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := textfile.ReadAll("the metadata service's reply", response.Body, maxReplySize)
	if response.StatusCode != http.StatusOK {
		return answer{}, statusError(response.StatusCode)
	} else if err != nil {
		return answer{}, err
	}
	a := answer{body: body, header: response.Header, now: time.Now(), uptime: boot.Uptime()}
	// The header has whole seconds, so our own clock is better unless it is wrong.
	if theirs, err := http.ParseTime(response.Header.Get("Date")); err == nil && a.now.Sub(theirs).Abs() > 2*time.Second {
		a.now = theirs
	}
	return a, nil
}

func nonsense(a answer) error {
	return fmt.Errorf("the metadata service's reply makes no sense: %.80q", a.body)
}
