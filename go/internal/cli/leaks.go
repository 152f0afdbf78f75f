//go:build race

package cli

import (
	"fmt"
	"os"
	"strings"

	"go.uber.org/goleak"
)

const (
	// pluginCall waits for a credential plugin. client-go cannot cancel it, so a request that gives up abandons it.
	pluginCall = "k8s.io/client-go/plugin/pkg/client/auth/exec.(*Authenticator).refreshCredsLocked"
	// outputCopy reads what a child process prints.
	outputCopy = "os/exec.(*Cmd).writerDescriptor.func1"
)

// A build with the race detector also reports what a command leaves running.
func init() {
	beforeExit = func() {
		if err := findLeaks(); err != nil {
			fmt.Fprintln(os.Stderr, "WARNING: GOROUTINE LEAK:", err)
		}
	}
}

// findLeaks lets idle connections stay, and a call to a credential plugin that hangs.
func findLeaks() error {
	allowed := []goleak.Option{
		goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
		goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
		goleak.IgnoreAnyFunction("net/http.(*http2ClientConn).readLoop"),
		goleak.IgnoreAnyFunction("golang.org/x/net/http2.(*ClientConn).readLoop"),
	}
	err := goleak.Find(allowed...)
	if err == nil || !strings.Contains(err.Error(), pluginCall) {
		return err
	}
	return goleak.Find(append(allowed, goleak.IgnoreAnyFunction(pluginCall), goleak.IgnoreAnyFunction(outputCopy))...)
}
