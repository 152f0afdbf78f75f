// Command generate renews the files that are derived from others, or checks that they are current.
//
//	generate [-check] rendered|reference|vendor-hashes
//	generate unpack
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"

	"slipway/tests/lab/checkout"
)

func main() {
	check := flag.Bool("check", false, "fail if the files are stale, and write nothing")
	hosts := flag.String("hosts", "", "render only the hosts that match, and leave the digest stale")
	flag.Parse()

	err := errors.New("say what to generate: rendered, reference, vendor-hashes or unpack")
	switch flag.Arg(0) {
	case "rendered":
		err = render(*check, *hosts)
	case "reference":
		err = reference(*check)
	case "vendor-hashes":
		err = vendorHashes(*check)
	case "unpack":
		err = unpack()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

// keep writes a file of the checkout, or with check compares it and names the target that would renew it.
func keep(check bool, file, text, target string) error {
	if !check {
		return os.WriteFile(checkout.Path(file), []byte(text), 0o644)
	}
	if stored, _ := os.ReadFile(checkout.Path(file)); string(stored) != text {
		return fmt.Errorf("%s is stale: run `make %s`", file, target)
	}
	return nil
}
