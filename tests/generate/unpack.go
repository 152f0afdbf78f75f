package main

import (
	"slipway/tests/lab/checkout"
	"slipway/tests/lab/rendered"
)

// unpack writes each of the lab's hosts to build/rendered as plain files, for tools such as systemd-analyze.
func unpack() error {
	hosts, err := rendered.Read()
	if err != nil {
		return err
	}
	return keepTree(false, checkout.Path("build", "rendered"), inFolders(hosts))
}
