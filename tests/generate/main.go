// Command generate renews the files that are derived from others, or checks that they are current.
//
//	generate [-check] rendered|vendor-hashes
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

func main() {
	check := flag.Bool("check", false, "fail if the files are stale, and write nothing")
	hosts := flag.String("hosts", "", "render only the hosts that match, and leave the digest stale")
	flag.Parse()

	err := errors.New("say what to generate: rendered or vendor-hashes")
	switch flag.Arg(0) {
	case "rendered":
		err = rendered(*check, *hosts)
	case "vendor-hashes":
		err = vendorHashes(*check)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}
