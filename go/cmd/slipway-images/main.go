// Command slipway-images preloads container images. It is apart from slipway so that the daemon, whose
// memory is mostly its own program, does not carry containerd's client.
package main

import (
	"slipway/internal/cli"
	"slipway/internal/images/command"
)

func main() {
	cli.Main(command.App())
}
