package command

import (
	"cmp"
	"fmt"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/daemon/notice"
	"slipway/internal/lifecycle/drain"
)

// previewSetting is from the command's flags, and from the daemon's in the machine's file.
func (t target) previewSetting(c *urfave.Context) (setting drain.Setting, err error) {
	setting = drain.Setting{
		Timeout:       t.drainTimeout(c),
		Delay:         cmp.Or(c.Duration("drain-delay"), t.machineTime("drain-delay")),
		PowerOffLimit: cmp.Or(t.machineTime("power-off-limit"), notice.PowerOffLimit(t.machineValue("platform"))),
	}
	setting.Rules, setting.Work, err = podRules(c)
	view, _ := t.store.View() // Without it, work has its whole time.
	setting.Work.Limit -= view.Now - view.Lately().Postponement.Began(view.Now, setting.Work.Limit)
	if setting.Work.Limit <= 0 {
		setting.Work = drain.Work{}
	}
	return setting, err
}

func previewDrain(c *urfave.Context, t target) error {
	setting, err := t.previewSetting(c)
	if err != nil {
		return err
	}
	outlook, err := drain.Preview(c.Context, t.client, setting)
	if err != nil {
		return err
	}
	preview := drainPreview{Node: t.node, DryRun: true, DelaySeconds: c.Duration("drain-delay").Seconds(), Outlook: outlook}
	return cli.Print(c, preview, preview.String())
}

type drainPreview struct {
	Node         string  `json:"node"`
	DryRun       bool    `json:"dryRun"`
	DelaySeconds float64 `json:"delaySeconds,omitempty"`
	drain.Outlook
}

func (p drainPreview) String() string {
	lines := []string{"Would cordon Node " + p.Node}
	if p.DelaySeconds > 0 {
		lines = append(lines, fmt.Sprintf("Would give load balancers %gs to let go of it", p.DelaySeconds))
	}
	for _, pod := range p.Pods {
		line := "Would evict pod " + pod.Name
		switch {
		case pod.Stays != "":
			line = "Would leave pod " + pod.Name + " (" + pod.Stays + ")"
		case pod.Blocker != "":
			line = "Would wait for pod " + pod.Name + " (" + pod.Blocker + ")"
		case pod.Note != "":
			line += " (" + pod.Note + ")"
		}
		lines = append(lines, line)
		for _, detail := range pod.Details {
			lines = append(lines, "    "+detail)
		}
		for _, warning := range pod.Warnings {
			if pod.Blocker == "" || !strings.HasSuffix(warning.Problem, pod.Blocker) || pod.Stays != "" {
				lines = append(lines, "    it "+warning.Problem)
			}
			lines = append(lines, "    remedy: "+warning.Remedy)
		}
	}
	for _, warning := range p.Warnings {
		lines = append(lines, "Warning: "+warning.Problem, "    remedy: "+warning.Remedy)
	}
	return strings.Join(lines, "\n")
}
