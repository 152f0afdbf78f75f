// Package reboot knows the machine's NixOS systems, whether it needs a reboot, and whether a window allows one.
package reboot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Need is why a reboot is needed.
type Need struct {
	// Reason is empty if none is.
	Reason string
	// Goal identifies the system that the reboot should bring, if it is for one.
	Goal string
}

// sentinel heeds the file by which other systems, and kured's users, ask for a reboot.
func (r Root) sentinel() Need {
	const file = "/run/reboot-required"
	if _, err := os.Stat(r.path(file)); err != nil {
		return Need{}
	}
	return Need{Reason: file + " exists"}
}

// compare finds what only a reboot brings of the next system. A switch has brought its Kubernetes and etcd already.
func compare(systems Systems) (Need, error) {
	var changed []string
	goal := sha256.New()
	for _, part := range []string{"kernel", "initrd", "kernel-modules", "kernel-params"} {
		was, wasErr := identify(systems.Booted.Path, part)
		is, isErr := identify(systems.Next.Path, part)
		if err := errors.Join(wasErr, isErr); err != nil {
			return Need{}, err
		}
		if _, _ = fmt.Fprintln(goal, is); was != is {
			changed = append(changed, part)
		}
	}
	running, next := systems.Running.Versions, systems.Next.Versions
	for _, program := range []struct{ name, was, is string }{
		{"kubelet", running.Kubelet, next.Kubelet}, {"API server", running.APIServer, next.APIServer}, {"etcd", running.Etcd, next.Etcd},
	} {
		if program.was != program.is && program.was != "" && program.is != "" {
			_, _ = fmt.Fprintln(goal, program.name, program.is)
			changed = append(changed, program.name)
		}
	}
	if len(changed) == 0 {
		return Need{}, nil
	}
	return Need{"the system has a new " + strings.Join(changed, ", "), fmt.Sprintf("%x", goal.Sum(nil))}, nil
}

// identify returns the store path of a part, or for the arguments their text. A part can be absent.
func identify(system, part string) (identity string, err error) {
	if path := filepath.Join(system, part); part == "kernel-params" {
		var text []byte
		text, err = os.ReadFile(path)
		identity = strings.TrimSpace(string(text))
	} else {
		identity, err = filepath.EvalSymlinks(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return identity, err
}
