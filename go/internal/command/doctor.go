package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/cli/colour"
	"slipway/internal/doctor"
)

func doctorCommand() *urfave.Command {
	const found = "found from the running units"
	return &urfave.Command{
		Name:  "doctor",
		Usage: "check whether the next shutdown and the next boot will go right",
		Description: `It changes nothing, gives a remedy with each finding, and exits 1 on a fault. It works on any
systemd node, with or without Slipway's modules.

Examples:
  slipway doctor
  colmena exec -- slipway doctor --output json`,
		Flags: clusterFlags(append(append(ruleFlags(), workFlags()...),
			&urfave.StringFlag{Name: "cri-socket", DefaultText: found, TakesFile: true, Usage: "reach the container runtime at `SOCKET`"},
			&urfave.StringFlag{Name: "kubelet-unit", DefaultText: found, Usage: "the systemd `UNIT` that runs kubelet"},
			deleteFlag("", "check the credential for this =`POLICY`, where no daemon is installed yet"),
			cli.OutputFlag(),
		)...),
		Action: onNode(silent, func(c *urfave.Context, t target) error {
			setting, err := t.previewSetting(c)
			if err != nil {
				return err
			}
			report := doctor.Run(c.Context, doctor.Options{
				Node: c.String("node"), Kubeconfig: c.String("kubeconfig"), Socket: c.String("cri-socket"), KubeletUnit: c.String("kubelet-unit"),
				StateDir: c.String("state-dir"), Delete: c.String("delete"), SettingsFaults: settingsFaults(t.settings),
				Drain: setting, BootID: t.boot.ID(), NodeIsTyped: t.isTyped(c),
			})
			if err := cli.Print(c, report, report.Text(colour.For(c.App.Writer))); err != nil || report.Healthy {
				return err
			}
			return cli.ErrReported
		}),
	}
}
