package scenarios

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"slipway/tests/lab"
)

const (
	hardwareConfig = "/etc/slipway/hardware.json"
	hardwareEntry  = "/boot/loader/entries/nixos.conf"
)

// entryArguments returns the kernel arguments that a host's boot entry has.
func entryArguments(t *testing.T, host string) string {
	t.Helper()
	return strings.TrimSpace(strings.TrimPrefix(lab.Rendered(t, host)[hardwareEntry].Text, "options "))
}

// redeclared returns a host's declaration with some of its top-level keys replaced.
func redeclared(t *testing.T, host, changes string) string {
	t.Helper()
	var config map[string]json.RawMessage
	require.NoError(t, json.Unmarshal([]byte(lab.Rendered(t, host)[hardwareConfig].Text), &config))
	require.NoError(t, json.Unmarshal([]byte("{"+changes+"}"), &config))
	text, err := json.Marshal(config)
	require.NoError(t, err)
	return string(text)
}

// requirePrepare runs `slipway prepare` on a changed declaration, and checks its exit code and output.
func requirePrepare(t *testing.T, node *lab.Node, declaration, flags string, code int, pattern string) {
	t.Helper()
	node.Install(t, lab.Files{"/root/hardware.json": {Text: declaration}})
	out := node.Run(t, "slipway prepare --config=/root/hardware.json "+flags+" 2>&1; echo exit $?")
	require.Regexp(t, pattern, out)
	require.True(t, strings.HasSuffix(out, "exit "+strconv.Itoa(code)), out)
}

func countBoots(t *testing.T, node *lab.Node) string {
	t.Helper()
	return node.Run(t, "journalctl --list-boots --quiet | wc -l")
}

func hugepagesOf(node *corev1.Node) string {
	return node.Status.Capacity.Name("hugepages-2Mi", "").String()
}
