// Command slipway-addons brings a cluster's add-ons up in dependency order. It is apart from slipway so
// that no worker's daemon carries Helm.
package main

import (
	"os"

	"slipway/internal/addons/command"
	"slipway/internal/cli"
)

func main() {
	os.Args = command.FileLast(os.Args)
	cli.Main(command.App())
}
