package command

import (
	"net/netip"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/dns/guard"
	"slipway/internal/host/systemd"
)

func dnsCommand() *urfave.Command {
	return &urfave.Command{
		Name:        "dns",
		Usage:       "keep the node able to resolve names and reach its registries",
		Subcommands: []*urfave.Command{dnsGuardCommand(), registryAuthCommand()},
	}
}

func dnsGuardCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "guard",
		Usage: "keep a nameserver first in a resolv.conf that another agent rewrites",
		Description: `Puts the nameserver before the provider's, and again within a second of each change. It never
leaves it as the only one. On SIGTERM it restores the provider's latest file.

Examples:
   slipway dns guard --file /etc/resolv.conf --nameserver 10.96.0.10
   slipway dns guard --nameserver 127.0.0.1 --ignore 10.96.0.10 --upstream-file /run/upstream.conf`,
		Flags: []urfave.Flag{
			&urfave.StringFlag{Name: "file", Value: "/etc/resolv.conf", Usage: "guard the resolv.conf at `PATH`"},
			&urfave.StringFlag{Name: "nameserver", Usage: "keep `IP` first (required)"},
			&urfave.StringSliceFlag{Name: "fallback", Usage: "list `IP` after it while the provider names no server"},
			&urfave.StringSliceFlag{Name: "ignore", Usage: "never take `IP` for one of the provider's servers"},
			&urfave.StringFlag{Name: "upstream-file", Usage: "keep the provider's servers alone at `PATH`, for kubelet or dnsmasq"},
			cli.LogLevelFlag(),
		},
		Action: runDNSGuard,
	}
}

func runDNSGuard(c *urfave.Context) error {
	options := guard.Options{File: c.String("file"), UpstreamFile: c.String("upstream-file")}
	if options.File == "" {
		return cli.Usagef("--file is empty: name a file, such as /etc/resolv.conf")
	}
	ours, err := nameservers("nameserver", c.String("nameserver"))
	if err != nil {
		return err
	}
	options.Nameserver = ours[0]
	if options.Fallback, err = nameservers("fallback", c.StringSlice("fallback")...); err != nil {
		return err
	}
	if options.Ignore, err = nameservers("ignore", c.StringSlice("ignore")...); err != nil {
		return err
	}
	fileGuard, err := guard.New(options)
	if err != nil {
		return cli.Usagef("%w", err)
	}
	return fileGuard.Run(c.Context, systemd.Ready)
}

func nameservers(flag string, texts ...string) ([]netip.Addr, error) {
	var addresses []netip.Addr
	for _, text := range texts {
		address, err := guard.ParseAddress(text)
		if err != nil {
			return nil, cli.Usagef("--%s: %w", flag, err)
		}
		addresses = append(addresses, address)
	}
	return addresses, nil
}
