// Package lab runs the real things that Slipway is tested against: a control plane, containerd, and a
// guest that boots from the rendered units.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"slipway/tests/lab/csi"
)

const (
	isolatedVariable = "SLIPWAY_LAB_ISOLATED"
	attachedVariable = "SLIPWAY_LAB_HOST"
)

// Main runs a program's body inside new network, mount, PID and cgroup namespaces, and exits with its result.
// Nothing started there has a route out, or outlives the program. Call it from TestMain.
func Main(run func() int) {
	code, err := isolate(run)
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		code = 2
	}
	os.Exit(code)
}

func isolate(run func() int) (int, error) {
	if os.Args[0] == pluginProgram {
		return 0, csi.Serve(os.Args[1])
	}
	if Attached() {
		return run(), nil
	}
	if os.Getenv(isolatedVariable) != "" {
		if out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
			return 0, fmt.Errorf("bringing up loopback (is iproute2 installed?): %w: %s", err, out)
		}
		return run(), nil
	}
	if os.Geteuid() != 0 {
		return 0, errors.New("the lab makes network namespaces and runs containerd: run it as root")
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	// The shell stays as process 1, to reap the daemons that containerd's shims orphan.
	args := []string{"--net", "--mount", "--pid", "--cgroup", "--kill-child", "--mount-proc", "sh", "-c", `"$@"; exit $?`, "lab", self}
	child := exec.Command("unshare", append(args, os.Args[1:]...)...)
	child.Env = append(os.Environ(), isolatedVariable+"=1")
	child.Stdin, child.Stdout, child.Stderr = os.Stdin, os.Stdout, os.Stderr
	runtime.LockOSThread() // The signal below comes when the starting thread ends.
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := child.Run(); child.ProcessState == nil {
		return 0, err
	}
	return child.ProcessState.ExitCode(), nil
}

// Attached reports whether a NixOS VM test has booted the node for us.
func Attached() bool { return os.Getenv(attachedVariable) != "" }
