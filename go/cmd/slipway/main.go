// Command slipway brings a Kubernetes node up and takes it down in the right order.
package main

import (
	"slipway/internal/cli"
	"slipway/internal/command"
)

func main() {
	cli.Main(command.App())
}
