package doctor

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"

	"slipway/internal/host/textfile"
)

const (
	oldCRITable = "io.containerd.grpc.v1.cri"
	imagesTable = "io.containerd.cri.v1.images"
)

// setting is one value under a table named registry, in one of containerd's files.
type setting struct {
	file  string
	key   toml.Key
	value string
}

// name is the part of the key that is the same under every plugin.
func (s setting) name() string { return s.key[slices.Index(s.key, "registry")+1:].String() }

func registrySettings(file string, key toml.Key, value any) (settings []setting) {
	table, isTable := value.(map[string]any)
	if !isTable && slices.Contains(key, "registry") {
		return []setting{{file, key, fmt.Sprint(value)}}
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		settings = append(settings, registrySettings(file, append(slices.Clone(key), name), table[name])...)
	}
	return settings
}

// writtenSettings returns the registry settings of a file and of those that it imports.
func writtenSettings(file string, seen map[string]bool) []setting {
	var config map[string]any
	text, err := textfile.Read(file)
	if seen[file] || err != nil || toml.Unmarshal([]byte(text), &config) != nil { // containerd has said if it minds.
		return nil
	}
	seen[file] = true
	settings := registrySettings(file, nil, config)
	imports, _ := config["imports"].([]any)
	for _, entry := range imports {
		pattern := fmt.Sprint(entry)
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(filepath.Dir(file), pattern)
		}
		matches, _ := filepath.Glob(pattern)
		for _, match := range matches {
			settings = append(settings, writtenSettings(match, seen)...)
		}
	}
	return settings
}

// effectiveSettings has the running containerd's own program merge and migrate its files.
func (e *exam) effectiveSettings(ctx context.Context, file string) (table string, values map[string]string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	dump := exec.CommandContext(ctx, e.runtime.proc("exe"), "--config", file, "config", "dump")
	var complaint bytes.Buffer
	dump.Args[0], dump.Stderr = e.runtime.arguments[0], &complaint
	output, err := dump.Output()
	var config struct{ Plugins map[string]any }
	if err == nil {
		err = toml.Unmarshal(output, &config)
	}
	if err != nil {
		return "", nil, fmt.Errorf("%w: %.300s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	if table = imagesTable; config.Plugins[table] == nil {
		table = oldCRITable
	}
	values = map[string]string{}
	for _, s := range registrySettings("", nil, config.Plugins[table]) {
		values[s.name()] = s.value
	}
	return table, values, nil
}

func (e *exam) checkRegistries(ctx context.Context) {
	if e.runtime.pid <= 1 || !strings.Contains(filepath.Base(e.runtime.arguments[0]), "containerd") {
		e.skip("no running containerd was found")
		return
	}
	file := cmp.Or(e.runtime.flag("config", "c"), "/etc/containerd/config.toml")
	table, effective, err := e.effectiveSettings(ctx, file)
	if err != nil {
		e.fault("repair it before containerd next starts", "containerd cannot read its configuration %s: %v", file, err)
		return
	}
	written := writtenSettings(file, map[string]bool{})
	for _, s := range written {
		// Another file's value for the same setting is an override, not a mistake.
		if !slices.ContainsFunc(written, func(other setting) bool { return other.name() == s.name() && other.value == effective[s.name()] }) {
			e.fault(fmt.Sprintf("put mirrors in hosts.toml files, and registry.config_path under plugins.%q in a file of version 2, or plugins.%q in a later one", oldCRITable, imagesTable),
				"containerd ignores %s in %s: it reads registry settings from plugins.%q", s.key, s.file, table)
		}
	}

	dirs := filepath.SplitList(effective["config_path"])
	mirrors := slices.ContainsFunc(slices.Collect(maps.Keys(effective)), func(name string) bool { return strings.HasPrefix(name, "mirrors.") })
	if mirrors && slices.ContainsFunc(written, func(s setting) bool { return s.name() == "config_path" && s.value != "" }) {
		e.fault("move the mirrors to hosts.toml files", "with both registry.mirrors and registry.config_path, containerd's CRI plugin will not start")
	}
	for _, dir := range dirs {
		e.checkHostsFiles(dir)
	}
	if len(dirs) > 1 && len(e.registries) > 0 {
		e.fault("set registry.config_path to one folder", "CRI pulls read registry.config_path %q as one folder, and find no hosts.toml", effective["config_path"])
	}
	if unread, _ := filepath.Glob("/etc/containerd/certs.d/*/hosts.toml"); len(dirs) == 0 && len(unread) > 0 && strings.HasPrefix(file, "/etc/containerd/") {
		e.fault("set registry.config_path to /etc/containerd/certs.d", "containerd does not read %s", unread[0])
	}
}

func (e *exam) checkHostsFiles(dir string) {
	files, _ := filepath.Glob(filepath.Join(dir, "*", "hosts.toml"))
	for _, file := range files {
		e.registries = append(e.registries, filepath.Base(filepath.Dir(file)))
		text, err := textfile.Read(file)
		if err == nil {
			err = toml.Unmarshal([]byte(text), new(map[string]any))
		}
		if err != nil {
			e.fault("repair the file; containerd needs no restart", "containerd ignores %s, and goes to the registry itself: %v", file, err)
		}
	}
}
