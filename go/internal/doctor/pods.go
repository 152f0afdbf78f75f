package doctor

import (
	"cmp"
	"context"
	"time"

	"slipway/internal/cli/duration"
	"slipway/internal/daemon/notice"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/state"
)

func (e *exam) checkPods(ctx context.Context) {
	if e.client == nil {
		e.skip("the Node cannot be asked about")
		return
	}
	timeout := cmp.Or(e.daemonTime("drain-timeout"), e.DrainTimeout)
	limit := cmp.Or(e.daemonTime("power-off-limit"), notice.PowerOffLimit(e.daemonArgs.flag("platform")))
	if drainTime, _ := lifecycle.ShareOut(limit); limit > 0 && drainTime < timeout {
		e.warn("run 'slipway drain' before you stop the machine from outside",
			"the hypervisor allows a power-off only %s, so its drain gets %s instead of %s", limit, drainTime, timeout)
	}
	if delay := e.daemonTime("drain-delay"); delay > timeout/lifecycle.DelayShare {
		e.warn("raise the drain's timeout", "a shutdown gives load balancers only %s of the delay of %s", timeout/lifecycle.DelayShare, delay)
	}

	outlook, err := drain.Preview(ctx, e.client, e.Rules, e.Work, timeout)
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
