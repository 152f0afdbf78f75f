//go:build race

package cli

import (
	"fmt"
	"os"

	"go.uber.org/goleak"
)

// A build with the race detector also reports what a command leaves running. Idle connections may stay.
func init() {
	beforeExit = func() {
		err := goleak.Find(
			goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
			goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
			goleak.IgnoreAnyFunction("net/http.(*http2ClientConn).readLoop"),
			goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"),
		)
		if err != nil {
			fmt.Fprintln(os.Stderr, "WARNING: GOROUTINE LEAK:", err)
		}
	}
}
