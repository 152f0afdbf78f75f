package lab

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"slipway/tests/lab/checkout"
)

// CacheDir is where tests/tools/install keeps programs and the guest.
func CacheDir() string {
	if dir := os.Getenv("SLIPWAY_CACHE"); dir != "" {
		return dir
	}
	dir, _ := os.UserCacheDir()
	return filepath.Join(dir, "slipway")
}

// Tool returns the path of one of Slipway's programs, or of one that tests/tools/install provides.
func Tool(t testing.TB, name string) string {
	t.Helper()
	for _, dir := range []string{checkout.Path("build"), filepath.Join(CacheDir(), "bin")} {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path
		}
	}
	path, err := exec.LookPath(name)
	require.NoError(t, err, "%s is missing: run the tests through make, which installs it", name)
	return path
}

// Process is a program that runs until its test ends.
type Process struct {
	Cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// Start starts a program with its output in a log, whose end is shown if the test fails.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	return start(t, cmd, func(int) {})
}

func start(t testing.TB, cmd *exec.Cmd, started func(pid int)) *Process {
	t.Helper()
	name := filepath.Base(cmd.Path)
	p := &Process{Cmd: cmd, log: filepath.Join(t.TempDir(), name+".log"), done: make(chan struct{})}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, errors.Join(cmd.Start(), log.Close()))
	started(cmd.Process.Pid)
	go func() {
		_ = cmd.Wait()
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		checkForRaces(t, p.Log())
		if t.Failed() {
			t.Logf("end of the log of %s:\n%s", name, lastLines(p.Log(), 15))
		}
	})
	return p
}

// checkForRaces fails a test for what a program of `make race` reports, whatever the test makes of its exit.
func checkForRaces(t testing.TB, output string) {
	t.Helper()
	if strings.Contains(output, "WARNING: DATA RACE") || strings.Contains(output, "WARNING: GOROUTINE LEAK") {
		t.Error(output)
	}
}

// Log returns what the program has printed so far.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.log)
	return string(log)
}

// WaitForLog waits until the program has printed text.
func (p *Process) WaitForLog(t testing.TB, text string) {
	t.Helper()
	Eventually(t, time.Minute, fmt.Sprintf("%q in the log", text), func() bool { return strings.Contains(p.Log(), text) })
}

// Signal sends the program a signal, if it still runs.
func (p *Process) Signal(signal syscall.Signal) { _ = p.Cmd.Process.Signal(signal) }

// Kill ends the program at once.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.done
}

// Exited reports whether the program has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns the program's exit code.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	Eventually(t, 3*time.Minute, p.Cmd.Path+" to exit", p.Exited)
	return p.Cmd.ProcessState.ExitCode()
}

// Result is how a command ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a tool to its end, whatever its exit code.
func Run(t testing.TB, tool string, args ...string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), Tool(t, tool), args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(t, err)
	}
	checkForRaces(t, stderr.String())
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// MustRun runs a tool that must succeed, and returns its standard output.
func MustRun(t testing.TB, tool string, args ...string) string {
	t.Helper()
	result := Run(t, tool, args...)
	require.Zero(t, result.Code, "%s %v:\n%s%s", tool, args, result.Stdout, result.Stderr)
	return result.Stdout
}

// Eventually waits until done reports true. The limit only keeps a broken test from hanging.
func Eventually(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(min(20*time.Millisecond+time.Since(start)/20, time.Second)) {
		if time.Since(start) > limit {
			t.Fatalf("waited %s for %s", limit, what)
		}
	}
}

// givenPorts may not have been bound yet.
var givenPorts sync.Map

// FreePort returns a TCP port that nothing listens on, and that it has not returned before.
func FreePort(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, listener.Close())
	if _, given := givenPorts.LoadOrStore(port, true); given {
		return FreePort(t)
	}
	return port
}

// WriteFile writes a file and the folders above it, and returns its path.
func WriteFile(t testing.TB, path string, content []byte) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o644))
	return path
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-count):], "\n")
}
