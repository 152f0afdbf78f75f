package doctor

import (
	"cmp"
	"context"
	"time"

	"slipway/internal/cli/duration"
	"slipway/internal/daemon/notice"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

func (e *exam) checkPods(ctx context.Context) {
	if e.client == nil {
		e.skip("the Node cannot be asked about")
		return
	}
	setting := e.Drain
	setting.Timeout = cmp.Or(e.daemonTime("drain-timeout"), setting.Timeout)
	setting.Delay = cmp.Or(e.daemonTime("drain-delay"), setting.Delay)
	setting.PowerOffLimit = cmp.Or(e.daemonTime("power-off-limit"), notice.PowerOffLimit(e.daemonArgs.flag("platform")), setting.PowerOffLimit)
	outlook, err := drain.Preview(ctx, e.client, setting)
	if err != nil {
		e.fault("use kubelet's own credential", "the node's pods cannot be listed: %v", err)
	}
	e.report.Pods = outlook.Pods
	for _, pod := range outlook.Pods {
		if pod.Blocker != "" && !pod.InPlace {
			e.report.Blockers = append(e.report.Blockers, state.Wait{Kind: "pod", Name: pod.Name, Reason: pod.Blocker})
		}
		for _, warning := range pod.Warnings {
			e.warn(warning.Remedy, "pod %s %s", pod.Name, warning.Problem)
		}
	}
	for _, warning := range outlook.Warnings {
		e.warn(warning.Remedy, "%s", warning.Problem)
	}
}

// daemonTime returns a time on the daemon's command line, or 0.
func (e *exam) daemonTime(flag string) time.Duration {
	value, _ := duration.Parse(e.daemonArgs.flag(flag))
	return value
}
