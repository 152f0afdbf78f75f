// Command slipway-fleet sees, rolls and powers a whole fleet from an operator's own machine. Installed as
// kubectl-slipway, it is also `kubectl slipway`.
package main

import (
	"slipway/internal/cli"
	"slipway/internal/fleet/command"
)

func main() { cli.Main(command.App()) }
