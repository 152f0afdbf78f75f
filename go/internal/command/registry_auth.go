package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/registry/auth"
)

func registryAuthCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "registry-auth",
		Usage: "write the hosts.toml files that hold registry credentials",
		Description: `containerd takes a registry's password only inside hosts.toml. This joins the files that the NixOS
module plans with the secrets that they name. The module runs it whenever either changes.

Example:
   slipway dns registry-auth --plan /etc/slipway/registry-auth.json --dir /run/slipway-registries`,
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "plan", Value: "/etc/slipway/registry-auth.json", Usage: "read the module's plan from `PATH`"},
			&urfave.StringFlag{Name: "dir", Value: "/run/slipway-registries", Usage: "write the files into `DIR`"},
			cli.LogLevelFlag(),
		},
		Action: func(c *urfave.Context) error {
			plan, err := auth.ReadPlan(c.String("plan"))
			if err != nil {
				return cli.Usagef("%w", err)
			}
			return plan.Write(c.String("dir"))
		},
	}
}
