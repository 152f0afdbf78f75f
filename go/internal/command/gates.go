package command

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/fleet/gate"
	"slipway/internal/lifecycle"
)

const gateCategory = "Gates"

func etcdFlags() []urfave.Flag {
	file := func(name, usage string) urfave.Flag {
		return &urfave.StringFlag{Category: gateCategory, Name: name, TakesFile: true, Usage: usage}
	}
	return []urfave.Flag{
		&urfave.StringFlag{
			Category: gateCategory, Name: "etcd-endpoint", DefaultText: "count Ready control planes",
			Usage: "ask this machine's own etcd member, at `URL`, whether it can be spared",
		},
		file("etcd-ca-file", "trust the etcd members that the authority in `FILE` vouches for"),
		file("etcd-cert-file", "show etcd the certificate in `FILE`"),
		file("etcd-key-file", "read that certificate's key from `FILE`"),
	}
}

func gateFlags() []urfave.Flag {
	return append(etcdFlags(),
		&urfave.BoolFlag{Category: gateCategory, Name: "count-not-ready", Usage: "on a worker too, count Nodes that are not Ready against the slots"},
		cli.InCategory(gateCategory, cli.ListFlag("gate-command", "hold a reboot until the shell `COMMAND` passes")),
		&urfave.StringFlag{Category: gateCategory, Name: "prometheus-url", Usage: "hold a reboot while the Prometheus at `URL` has alerts"},
		&urfave.StringFlag{Category: gateCategory, Name: "ignore-alerts", Usage: "but not for those whose name matches `REGEXP`"},
		&urfave.StringFlag{Category: gateCategory, Name: "only-alerts", Usage: "only for those whose name matches `REGEXP`"},
		&urfave.BoolFlag{Category: gateCategory, Name: "firing-alerts-only", Usage: "not for pending ones"},
	)
}

// gateSettings reads those of the flags that the command has.
func gateSettings(c *urfave.Context) (gates lifecycle.Gates, err error) {
	gates = lifecycle.Gates{CountNotReady: c.Bool("count-not-ready"), Commands: cli.List(c, "gate-command")}
	if endpoint := c.String("etcd-endpoint"); endpoint != "" {
		if _, err := parseURL(endpoint); err != nil {
			return gates, cli.Usagef("--etcd-endpoint: %w", err)
		}
		etcd := gate.Etcd{Endpoint: endpoint, CAFile: c.String("etcd-ca-file"), CertFile: c.String("etcd-cert-file"), KeyFile: c.String("etcd-key-file")}
		gates.Etcd = etcd.Members
	}
	if c.String("prometheus-url") == "" {
		return gates, nil
	}
	alerts := &gate.Alerts{FiringOnly: c.Bool("firing-alerts-only")}
	if alerts.URL, err = parseURL(c.String("prometheus-url")); err != nil {
		return gates, cli.Usagef("--prometheus-url: %w", err)
	}
	for flag, pattern := range map[string]**regexp.Regexp{"ignore-alerts": &alerts.Ignore, "only-alerts": &alerts.Only} {
		if *pattern, err = parsePattern(c.String(flag)); err != nil {
			return gates, cli.Usagef("--%s: %w", flag, err)
		}
	}
	gates.Alerts = alerts
	return gates, nil
}

func parseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, errors.New("that is no address: write it like https://192.0.2.10:9090")
	}
	return address, nil
}

// parsePattern returns nil for an empty one, which would match everything.
func parsePattern(text string) (*regexp.Regexp, error) {
	if text == "" {
		return nil, nil
	}
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%w: write one like '^(KubeJobFailed|CPUThrottlingHigh)$'", err)
	}
	return pattern, nil
}
