package doctor

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// arguments are a command line.
type arguments []string

// flag returns the last value of a flag with one of the names, given as -name=value or -name value.
// A switch has the value "true".
func (a arguments) flag(names ...string) (value string) {
	for i, argument := range a {
		given, text, hasValue := strings.Cut(strings.TrimLeft(argument, "-"), "=")
		switch {
		case !strings.HasPrefix(argument, "-") || !slices.Contains(names, given):
		case hasValue:
			value = text
		case i+1 < len(a) && !strings.HasPrefix(a[i+1], "-"):
			value = a[i+1]
		default:
			value = "true"
		}
	}
	return value
}

// process is a running program. Its pid is 0 if there is none.
type process struct {
	pid int
	arguments
}

func (p process) proc(name string) string { return filepath.Join("/proc", strconv.Itoa(p.pid), name) }

// file returns our path for a file as the process sees it, which in a container is another.
func (p process) file(path string) string {
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	if theirs, err := os.Readlink(p.proc("ns/mnt")); err == nil && theirs != ours {
		// Not for a link to an absolute path, which would be followed from our root.
		if _, err := os.Stat(p.proc("root") + path); err == nil {
			return p.proc("root") + path
		}
	}
	return path
}

func processOf(pid int) process {
	p := process{pid: pid}
	line, _ := os.ReadFile(p.proc("cmdline"))
	if len(line) == 0 {
		return process{}
	}
	p.arguments = strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
	return p
}

// findProcess returns a process of a name that shares our network, and so is no pod's with one of its own.
func findProcess(name string) process {
	ours, _ := os.Readlink("/proc/self/ns/net")
	files, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, file := range files {
		if comm, _ := os.ReadFile(file); strings.TrimSpace(string(comm)) == name {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			if theirs, _ := os.Readlink(process{pid: pid}.proc("ns/net")); theirs == ours {
				return processOf(pid)
			}
		}
	}
	return process{}
}

// listener returns the process behind a socket, if it is root's or our own user's.
func listener(socket string) process {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return process{}
	}
	defer conn.Close()
	var peer *unix.Ucred
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	if peer == nil || (peer.Uid != 0 && int(peer.Uid) != os.Geteuid()) {
		return process{}
	}
	return processOf(int(peer.Pid))
}
