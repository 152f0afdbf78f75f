package commands

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestBadInputGetsOneLineWithTheRemedyAndChangesNothing(t *testing.T) {
	n := newNode(t)
	n.pod("web")
	n.expect(0, "node record")
	stateFile := filepath.Join(n.stateDir, "state.json")
	before := lab.ReadFile(t, stateFile)
	file := func(name, content string) string {
		return lab.WriteFile(t, filepath.Join(t.TempDir(), name), []byte(content))
	}
	damaged, newer := file("state.json", `{"version": 1, "node": {`), file("state.json", `{"version": 2}`)

	for _, c := range []struct {
		code    int
		says    string
		command string
		flags   []string
	}{
		{2, "pass kubelet's with --kubeconfig", "drain", []string{"--kubeconfig", "/nonexistent"}},
		{2, "pass kubelet's with --kubeconfig", "clear-pods", []string{"--kubeconfig", "/nonexistent"}},
		{2, "pass kubelet's with --kubeconfig", "drain", []string{"--kubeconfig", ""}},
		{2, "repair it", "drain", []string{"--kubeconfig", file("config", "clusters: [")}},
		{2, "repair it", "scuttle", []string{"--kubeconfig", file("config", "clusters: [")}},
		{2, "it names no cluster", "uncordon", []string{"--kubeconfig", file("config", "")}},
		{2, "at most 4 MiB", "drain", []string{"--kubeconfig", "/dev/zero"}},
		{2, "check --node", "drain", []string{"--node", "unknown"}},
		{2, "the cluster has no Node unknown", "node record", []string{"--node", "unknown", "--kubeconfig", n.Kubeconfig}},
		{2, "cannot be a Node's name", "drain", []string{"--node", "../pods"}},
		{1, "check --cri-socket", "clear-pods", []string{"--cri-socket", "/nonexistent"}},
		{1, "move it aside", "drain", []string{"--state-dir", filepath.Dir(damaged)}},
		{1, "move it aside", "clear-pods", []string{"--state-dir", filepath.Dir(damaged)}},
		{1, "move it aside", "report", []string{"--state-dir", filepath.Dir(damaged)}},
		{1, "a newer Slipway wrote it", "drain", []string{"--state-dir", filepath.Dir(newer)}},
		{2, "give a positive time", "drain", []string{"--timeout", "-5s"}},
		{2, "give a positive time", "scuttle", []string{"--drain-timeout=0"}},
		{2, "did you mean --timeout?", "drain", []string{"--timeuot", "5s"}},
		{2, "use one of none, aws, azure, gcp", "scuttle", []string{"-platform", "amazon"}},
		{2, "use true, false or terminating", "scuttle", []string{"--delete=maybe"}},
		{2, "--flag=false", "scuttle", []string{"--delete", "false"}},
		{2, "use debug, info, warn or error", "scuttle", []string{"--log-level=loud"}},
		{2, "is no base address", "scuttle", []string{"--platform=aws", "--metadata-url=127.0.0.1:1"}},
		{2, "has no port", "scuttle", []string{"--metrics-address=localhost"}},
		{2, "both --channel-id and --token-file", "scuttle", []string{"--channel-id=C1"}},
		{2, "is no pod selector", "drain", []string{"--never-evict", "app in ("}},
		{2, "use one of text, json", "status", []string{"--output=yaml"}},
	} {
		result := n.run(c.command, c.flags...)
		assert.Equal(t, c.code, result.Code, "%s %v: %s", c.command, c.flags, result.Stderr)
		assert.Contains(t, result.Stderr, c.says, "%s %v", c.command, c.flags)
		assert.Equal(t, 1, strings.Count(result.Stderr+result.Stdout, "\n"), "%s %v: %s%s", c.command, c.flags, result.Stdout, result.Stderr)
	}
	assert.Equal(t, []string{"web"}, n.pods())
	assert.False(t, n.cordoned())
	assert.Equal(t, before, lab.ReadFile(t, stateFile))
	assert.Equal(t, `{"version": 1, "node": {`, lab.ReadFile(t, damaged).Text)
}

func asWindowsSavesIt(t *testing.T, path, before string) {
	t.Helper()
	lab.WriteFile(t, path, []byte("\ufeff"+strings.ReplaceAll(before+lab.ReadFile(t, path).Text, "\n", "\r\n")))
}

func TestFilesReadAsPeopleSaveThem(t *testing.T) {
	n := newNode(t)
	n.expect(0, "node record")
	asWindowsSavesIt(t, n.kubeconfig, "# kubelet's\n---\n")
	asWindowsSavesIt(t, filepath.Join(n.stateDir, "state.json"), "")
	assert.Equal(t, "present", n.verdict(0))
}

func TestTheMachinesFlagsAreOnlyDefaults(t *testing.T) {
	n := newNode(t)
	n.pod("storage")
	flags := lab.WriteFile(t, filepath.Join(t.TempDir(), "flags.json"), []byte(
		`{"node": "another", "kubeconfig": "`+n.kubeconfig+`", "never-evict": ["app=x", "app in (y,storage)"], "not-drains": 1}`))
	asWindowsSavesIt(t, flags, "// For this rack.\n# And this machine.\n")
	command := n.command("drain")
	command.Args = []string{"slipway", "drain", "--node", n.name, "--state-dir", n.stateDir}
	command.Env = append(os.Environ(), "SLIPWAY_FLAGS="+flags)
	out, err := command.CombinedOutput()
	require.NoError(t, err, string(out))
	assert.True(t, n.cordoned())
	assert.Equal(t, []string{"storage"}, n.pods())
}
