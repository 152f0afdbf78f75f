// Package command defines slipway's commands, one to a file. flags.go has the flags that several share.
package command

import (
	urfave "github.com/urfave/cli/v2"
)

// App returns the slipway program.
func App() *urfave.App {
	return &urfave.App{
		Name:     "slipway",
		Usage:    "bring a Kubernetes node up and take it down in the right order",
		Commands: append(nodeCommands(), checkSettingsCommand(), dnsCommand(), prepareCommand(), pluginCommand()),
	}
}

// nodeCommands are those that read the machine's file of flags.
func nodeCommands() []*urfave.Command {
	return []*urfave.Command{
		scuttleCommand(), drainCommand(), uncordonCommand(), nodeCommand(), clearPodsCommand(),
		statusCommand(), hurryCommand(), reportCommand(), doctorCommand(),
		rebootCommand(), powerOffCommand(), lockCommand(), rollbackCommand(), leaveCommand(), joinCommand(),
	}
}
