package carrier

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// process is a program in this network namespace, with what it has open.
type process struct {
	pid       int
	name      string
	arguments []string
	// sockets are inode numbers.
	sockets []string
	// tunnels are the names of tun and tap interfaces.
	tunnels []string
}

// listProcesses leaves out systemd, whose sockets outlast every unit. A process may end at any time, so
// what cannot be read is left out too.
func listProcesses() (processes []process) {
	ours, _ := os.Readlink("/proc/self/ns/net")
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		if theirs, _ := os.Readlink(folder + "/ns/net"); theirs != ours || pid == 1 {
			continue
		}
		name, _ := os.ReadFile(folder + "/comm")
		line, _ := os.ReadFile(folder + "/cmdline")
		// A program that sets its title puts spaces between the words.
		p := process{pid: pid, name: strings.TrimSpace(string(name)), arguments: strings.Fields(strings.ReplaceAll(string(line), "\x00", " "))}
		descriptors, _ := os.ReadDir(folder + "/fd")
		for _, descriptor := range descriptors {
			target, _ := os.Readlink(folder + "/fd/" + descriptor.Name())
			if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
				p.sockets = append(p.sockets, strings.TrimSuffix(inode, "]"))
			} else if strings.HasSuffix(target, "/net/tun") {
				info, _ := os.ReadFile(folder + "/fdinfo/" + descriptor.Name())
				_, rest, _ := strings.Cut(string(info), "iff:\t")
				tunnel, _, _ := strings.Cut(rest, "\n")
				p.tunnels = append(p.tunnels, tunnel)
			}
		}
		processes = append(processes, p)
	}
	return processes
}

func (s *search) processesWhere(is func(process) bool) []process {
	return slices.DeleteFunc(slices.Clone(s.processes), func(p process) bool { return !is(p) })
}

// is reports whether the process runs one of some programs. Nix renames a program that it wraps to
// .NAME-wrapped, and the kernel keeps 15 characters of a name.
func (p process) is(programs ...string) bool {
	return slices.ContainsFunc(programs, func(program string) bool {
		wrapped := "." + program + "-wrapped"
		return p.name == program || p.name == wrapped[:min(len(wrapped), 15)]
	})
}

func (p process) holdsAny(sockets []string) bool {
	return slices.ContainsFunc(sockets, func(inode string) bool { return slices.Contains(p.sockets, inode) })
}

// flag returns the value of a flag that is given as --name=value or as --name value.
func (p process) flag(name string) string {
	for i, argument := range p.arguments {
		if value, found := strings.CutPrefix(argument, name+"="); found {
			return value
		} else if argument == name && i+1 < len(p.arguments) {
			return p.arguments[i+1]
		}
	}
	return ""
}
