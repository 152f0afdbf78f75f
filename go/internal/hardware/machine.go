package hardware

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// machine is the kernel, as seen through /sys, /proc and /dev.
type machine struct {
	root string
	// store writes to an attribute, whose path includes the root.
	store func(path, value string) error
	// routes returns a destination for each interface index that carries one.
	routes func() (map[int]string, error)
	// mount has systemd make a mount, so that we need no privilege for it.
	mount func(ctx context.Context, point string) error
	// interfaceWait is how long a function's interface is waited for.
	interfaceWait time.Duration
}

func liveMachine() machine {
	return machine{root: "/", store: storeAttribute, routes: kernelRoutes, mount: startMount, interfaceWait: interfaceWait}
}

func storeAttribute(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value + "\n")
	return errors.Join(err, file.Close())
}

func (m machine) path(parts ...string) string { return filepath.Join(m.root, filepath.Join(parts...)) }

func (m machine) write(value string, parts ...string) error { return m.store(m.path(parts...), value) }

// text returns an attribute, or "" if there is none.
func (m machine) text(parts ...string) string {
	data, _ := os.ReadFile(m.path(parts...))
	return strings.TrimSpace(string(data))
}

// number returns an attribute, or 0 if there is none.
func (m machine) number(parts ...string) int {
	number, _ := strconv.Atoi(m.text(parts...))
	return number
}

// link returns the name that a symbolic link points to, or "" if there is none.
func (m machine) link(parts ...string) string {
	target, err := os.Readlink(m.path(parts...))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

func (m machine) exists(parts ...string) bool {
	_, err := os.Stat(m.path(parts...))
	return err == nil
}

// names lists the entries of a folder that start with a prefix, without it.
func (m machine) names(prefix string, parts ...string) []string {
	entries, _ := os.ReadDir(m.path(parts...))
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), prefix); ok {
			names = append(names, name)
		}
	}
	return names
}

// memory returns a field of a meminfo file, in bytes.
func (m machine) memory(field string, parts ...string) int64 {
	match := regexp.MustCompile(`\b` + field + `:\s*(\d+) kB`).FindStringSubmatch(m.text(parts...))
	if match == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseInt(match[1], 10, 64)
	return kibibytes << 10
}
