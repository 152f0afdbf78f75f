package gate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"time"

	"slipway/internal/fleet/member"
	"slipway/internal/host/printable"
	"slipway/internal/host/textfile"
)

const (
	alertsTimeout = 10 * time.Second
	maxAlertsSize = 4 * textfile.MiB
	// alertsQuery gives one series for each name, however many instances there are.
	alertsQuery = "count by (alertname, alertstate) (ALERTS)"
)

// harmless are the alerts that always fire, and our own, some of which only a reboot ends.
var harmless = regexp.MustCompile(`^(Watchdog|InfoInhibitor|Slipway.*)$`)

// Alerts holds a reboot while Prometheus has an alert.
type Alerts struct {
	URL *url.URL
	// Ignore and Only, if set, are matched against an alert's name.
	Ignore, Only *regexp.Regexp
	// FiringOnly lets pending alerts pass.
	FiringOnly bool
}

// Name implements Gate.
func (Alerts) Name() string { return "alerts" }

// Check implements Gate.
func (a Alerts) Check(ctx context.Context, _ *Fleet) error {
	alerts, err := a.query(ctx)
	if err != nil {
		return fmt.Errorf("cannot ask Prometheus at %s: %w: check --prometheus-url", a.URL.Redacted(), err)
	}
	var names []string
	for _, alert := range alerts {
		if a.counts(alert.Metric.Name) && (alert.Metric.State == "firing" || !a.FiringOnly) {
			names = append(names, printable.Line(alert.Metric.Name))
		}
	}
	if slices.Sort(names); len(names) > 0 {
		return fmt.Errorf("there are alerts in Prometheus: %s: mend them, or name them in --ignore-alerts", member.List(slices.Compact(names)))
	}
	return nil
}

func (a Alerts) counts(name string) bool {
	if a.Ignore != nil && a.Ignore.MatchString(name) {
		return false
	}
	if a.Only != nil {
		return a.Only.MatchString(name)
	}
	return !harmless.MatchString(name)
}

type alert struct {
	Metric struct {
		Name  string `json:"alertname"`
		State string `json:"alertstate"`
	} `json:"metric"`
}

// query asks for the series ALERTS, which Thanos, Mimir and VictoriaMetrics serve too.
func (a Alerts) query(ctx context.Context) ([]alert, error) {
	ctx, cancel := context.WithTimeout(ctx, alertsTimeout)
	defer cancel()
	address := a.URL.JoinPath("api/v1/query")
	address.RawQuery = url.Values{"query": {alertsQuery}}.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return nil, failure.Err
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := textfile.ReadAll("its answer", response.Body, maxAlertsSize)
	if err != nil {
		return nil, err
	}
	var answer struct {
		Status string
		Data   struct{ Result []alert }
	}
	if json.Unmarshal(body, &answer) != nil || answer.Status != "success" {
		return nil, fmt.Errorf("it answered %s, and not with a query's result", response.Status)
	}
	return answer.Data.Result, nil
}
