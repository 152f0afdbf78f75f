package lab

import (
	"strconv"
	"testing"
)

// SuspendCommand is a shell command that stops the processes that pids expands to, and waits until they have stopped.
// SIGSTOP goes to one thread, and until that one is scheduled, the others still answer.
func SuspendCommand(pids string) string {
	return "set -- " + pids + `; kill -STOP "$@" && for pid; do
		while grep -qs '^State:.[RSD]' /proc/$pid/task/*/status; do sleep 0.05; done
	done`
}

// Suspend stops a process until SIGCONT.
func Suspend(t testing.TB, pid int) {
	t.Helper()
	MustRun(t, "sh", "-c", SuspendCommand(strconv.Itoa(pid)))
}

// Suspend stops the program until SIGCONT.
func (p *Process) Suspend(t testing.TB) {
	t.Helper()
	Suspend(t, p.Cmd.Process.Pid)
}
