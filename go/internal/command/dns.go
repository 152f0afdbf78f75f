package command

import urfave "github.com/urfave/cli/v2"

func dnsCommand() *urfave.Command { return &urfave.Command{Name: "dns", Hidden: true} }
