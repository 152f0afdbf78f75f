// Package auth puts credentials from secret files into containerd's hosts.toml files.
package auth

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"slipway/internal/host/atomicfile"
	"slipway/internal/host/textfile"
)

const (
	planVersion   = 1
	maxPlanSize   = textfile.MiB
	maxSecretSize = 64 * textfile.KiB
	suffix        = ".hosts.toml"
)

// Plan is what the NixOS module writes: each registry's hosts.toml, in parts.
type Plan struct {
	Version    int                   `json:"version"`
	Registries map[string][]Endpoint `json:"registries"`
}

// Endpoint is the part of a hosts.toml that describes one server.
type Endpoint struct {
	Text            string `json:"text"`
	CredentialsFile string `json:"credentialsFile"`
}

// ReadPlan reads and checks a plan.
func ReadPlan(path string) (Plan, error) {
	var plan Plan
	content, err := readFile(path, maxPlanSize)
	if err == nil {
		err = json.Unmarshal([]byte(content), &plan)
	}
	if err == nil && plan.Version != planVersion {
		err = fmt.Errorf("its version is %d, not %d", plan.Version, planVersion)
	}
	for name := range plan.Registries {
		if name == "" || strings.Contains(name, "/") {
			err = fmt.Errorf("%q is not a registry's name", name)
		}
	}
	if err != nil {
		return Plan{}, fmt.Errorf("cannot use the plan %s: %w: give the one that services.slipway.containerd.registries writes", path, err)
	}
	return plan, nil
}

// Write writes REGISTRY.hosts.toml into dir for each registry, and removes those of other registries.
// A registry with an unusable secret keeps its file. If it has none, it gets one without that secret,
// so that its mirrors hold.
func (p Plan) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(p.Registries)) {
		path := filepath.Join(dir, name+suffix)
		text, secretErr := render(p.Registries[name])
		if secretErr != nil {
			problems = append(problems, fmt.Errorf("%s: %w", name, secretErr))
		}
		if old, err := os.ReadFile(path); err == nil && (secretErr != nil || string(old) == text) {
			continue
		}
		if err := atomicfile.Write(path, []byte(text), 0o600); err != nil {
			problems = append(problems, err)
			continue
		}
		slog.Info("Wrote " + path)
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name, ours := strings.CutSuffix(entry.Name(), suffix); ours && p.Registries[name] == nil {
			problems = append(problems, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return errors.Join(append(problems, err)...)
}

func render(endpoints []Endpoint) (string, error) {
	var text strings.Builder
	var problems []error
	for _, endpoint := range endpoints {
		text.WriteString(endpoint.Text)
		if endpoint.CredentialsFile == "" {
			continue
		}
		credentials, err := readCredentials(endpoint.CredentialsFile)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		fmt.Fprintf(&text, "header.Authorization = \"Basic %s\"\n", base64.StdEncoding.EncodeToString([]byte(credentials)))
	}
	return text.String(), errors.Join(problems...)
}

// readCredentials never puts the file's content in an error.
func readCredentials(path string) (string, error) {
	content, err := readFile(path, maxSecretSize)
	if err != nil {
		return "", fmt.Errorf("cannot read the credentials in %s: %w: put USER:PASSWORD there", path, err)
	}
	var lines []string
	for line := range strings.Lines(content) {
		if line = strings.TrimSpace(line); line != "" && !strings.HasPrefix(line, "#") {
			lines = append(lines, line)
		}
	}
	if len(lines) != 1 || strings.Index(lines[0], ":") < 1 || lines[0][0] == '{' || strings.ContainsFunc(lines[0], unicode.IsControl) {
		return "", fmt.Errorf("%s does not hold credentials: write one line of plain text, USER:PASSWORD", path)
	}
	return lines[0], nil
}

// readFile refuses a pipe or a device, which could hold up containerd's start.
func readFile(path string, limit textfile.Size) (string, error) {
	if info, err := os.Stat(path); err != nil {
		return "", errors.Unwrap(err)
	} else if !info.Mode().IsRegular() {
		return "", errors.New("it is not a regular file")
	}
	return textfile.ReadUpTo(path, limit)
}
