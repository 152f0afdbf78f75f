package webhook

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

type calls struct{ answered, ignored float64 }

// countCalls sends the requests, and returns how the API server's calls to the hooks went meanwhile.
// It counts none if the credential may not read the metrics.
func (c *configuration) countCalls(ctx context.Context, hooks []hook, requests []request) (calls, error) {
	kind := "validating"
	if manifest.KeyOf(c.object).GroupKind == manifest.MutatingWebhook {
		kind = "admit"
	}
	var counts [2]calls
	for i := range counts {
		metrics, err := c.Client.Discovery().RESTClient().Get().AbsPath("/metrics").Do(ctx).Raw()
		if err != nil && cluster.Classify(err) == cluster.Passing {
			return calls{}, err
		} else if err != nil {
			return calls{}, nil
		}
		counts[i] = parseCalls(string(metrics), kind, hooks)
		for _, send := range requests {
			_ = send(ctx)
		}
		requests = nil
	}
	return calls{counts[1].answered - counts[0].answered, counts[1].ignored - counts[0].ignored}, nil
}

// parseCalls picks two series out of megabytes, which a full parser would take much longer over.
func parseCalls(metrics, kind string, hooks []hook) (sum calls) {
	for line := range strings.Lines(metrics) {
		series, ok := strings.CutPrefix(line, "apiserver_admission_webhook_")
		has := func(label, value string) bool { return strings.Contains(series, label+"="+strconv.Quote(value)) }
		if !ok || !has("type", kind) || !slices.ContainsFunc(hooks, func(h hook) bool { return has("name", h.Name) }) {
			continue
		}
		value, _ := strconv.ParseFloat(strings.TrimSpace(series[strings.LastIndex(series, "}")+1:]), 64)
		switch {
		case strings.HasPrefix(series, "request_total{") && has("code", "200"):
			sum.answered += value
		case strings.HasPrefix(series, "fail_open_count{"):
			sum.ignored += value
		}
	}
	return sum
}
