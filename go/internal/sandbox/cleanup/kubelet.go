package cleanup

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"slipway/internal/host/systemd"
)

// suspendKubelet keeps a bundled kubelet from starting again the pods that the jobs take down. Its unit cannot be
// stopped for that, since the runtime or the way to the API server would go with it. So it is suspended, once the
// proof is in, and only while systemd waits to stop it.
//
// It does not run on afterwards, for in the moments until its stop it would start them after all. Should the stop be
// called off, what supervises it starts another.
func (o Options) suspendKubelet(ctx context.Context, jobs []job) (end func()) {
	nothing := func() {}
	if o.BundledUnit == "" || len(jobs) == 0 || !systemd.Running() {
		return nothing
	}
	stopping, err := systemd.IsAboutToStop(ctx, o.BundledUnit)
	var unit systemd.Unit
	if stopping {
		unit, err = systemd.ReadUnit(ctx, o.BundledUnit)
	}
	main, _ := unit["MainPID"].(uint32)
	if err != nil {
		slog.Warn("kubelet runs on, and may start pods again: " + err.Error())
	}
	if main == 0 {
		return nothing
	}

	// RKE2 has kubelet as a child. k3s is kubelet itself, and on a server also the API server and its store.
	pid, last := childrenOf(int(main))["kubelet"], []os.Signal{syscall.SIGKILL}
	if pid == 0 {
		if pid = int(main); o.ControlPlane {
			if !slices.ContainsFunc(jobs, func(j job) bool { return j.remove }) {
				return nothing
			}
			last = []os.Signal{syscall.SIGTERM, syscall.SIGCONT}
		}
	}
	stopReading, err := readRuntimeLog(childrenOf(pid)["containerd"])
	var kubelet *os.Process
	if err == nil {
		kubelet, err = os.FindProcess(pid)
	}
	if err == nil {
		err = kubelet.Signal(syscall.SIGSTOP)
	}
	if err != nil {
		stopReading()
		slog.Warn("kubelet runs on, and may start pods again: " + err.Error())
		return nothing
	}
	slog.Info(fmt.Sprintf("Suspended the kubelet of %s, so that it starts no pod again", o.BundledUnit))
	return func() {
		for _, signal := range last {
			_ = kubelet.Signal(signal) // It may have ended.
		}
		stopReading()
	}
}

// childrenOf returns the IDs of a process's children, by name.
func childrenOf(parent int) map[string]int {
	children := map[string]int{}
	files, _ := filepath.Glob("/proc/[0-9]*/status")
	for _, file := range files {
		status, _ := os.ReadFile(file) // It may have ended.
		lines := strings.Split(string(status), "\n")
		if slices.Contains(lines, "PPid:\t"+strconv.Itoa(parent)) {
			children[strings.TrimPrefix(lines[0], "Name:\t")], _ = strconv.Atoi(filepath.Base(filepath.Dir(file)))
		}
	}
	return children
}

// readRuntimeLog takes over from a suspended parent. k3s reads containerd's log from a pipe, and once that is full,
// containerd would hang in each call.
func readRuntimeLog(pid int) (stop func(), err error) {
	var pipes []*os.File
	var readers sync.WaitGroup
	stop = func() {
		for _, pipe := range pipes {
			_ = pipe.Close()
		}
		readers.Wait()
	}
	if pid == 0 {
		return stop, nil
	}
	for _, descriptor := range []string{"1", "2"} {
		path := filepath.Join("/proc", strconv.Itoa(pid), "fd", descriptor)
		info, err := os.Stat(path)
		if err != nil {
			return stop, err
		} else if info.Mode().Type() != fs.ModeNamedPipe {
			continue
		}
		pipe, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return stop, err
		}
		pipes = append(pipes, pipe)
		readers.Go(func() { _, _ = io.Copy(io.Discard, pipe) }) // It ends when the pipe is closed.
	}
	return stop, nil
}
