package commands

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"slipway/tests/lab"
)

func TestAFaultInTheSettingsIsNamedAndNeverStopsTheDaemon(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		file, says    string
		dryRun, drain int
	}{
		"an unknown key": {file: `{"favourite-colour": "teal"}`, says: `the key "favourite-colour" is unknown`},
		"a near miss":    {file: `{"evictLast": ["app=proxy"]}`, says: `did you mean "evict-last"?`, drain: 2},
		"a repeated key": {file: `{"never-evict": "app=cache", "never-evict": "app=proxy"}`, says: `"never-evict" is repeated`, drain: 2},
		"a bad value":    {file: `{"api-patience": "a while"}`, says: `"a while" is no value for api-patience`, dryRun: 2, drain: 2},
		"a longer name":  {file: `{"neverEvictPods": ["app=cache"]}`, says: `did you mean "never-evict"?`, drain: 2},
		"another's flag": {file: `{"drainTimeout": "3s"}`, says: `did you mean "drain-timeout"?`, drain: 2},
		"a stray brace":  {file: `{"drain": true}, "never-evict": ["app=cache"]}`, says: "it is not one JSON object", dryRun: 2, drain: 2},
		"two objects":    {file: `{"drain": true}, {"never-evict": ["app=cache"]}`, says: "more after the closing brace", dryRun: 2, drain: 2},
		"no file":        {says: "does not exist: correct its name, as in SLIPWAY_FLAGS", drain: 2},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.pod("cache")
			path := n.settings(c.file)
			if c.file == "" {
				require.NoError(t, os.Remove(path))
			}
			checked := lab.Run(t, "slipway", "check-settings", path)
			assert.Equal(t, 2, checked.Code)
			assert.Contains(t, checked.Stderr, c.says)
			assert.Regexp(t, `fault settings: .*\Q`+c.says+`\E`, n.expect(1, "doctor", "--cri-socket", n.socket))

			assert.Contains(t, n.expect(c.dryRun, "drain", "--dry-run"), c.says)
			assert.Contains(t, n.expect(c.drain, "drain"), c.says)
			assert.Equal(t, c.drain == 0, n.cordoned())
			assert.Equal(t, c.drain == 0, len(n.pods()) == 0)

			daemon := n.daemon()
			assert.Contains(t, daemon.Log(), c.says)
			assert.Zero(t, terminate(t, daemon))
			assert.Empty(t, n.pods())
		})
	}
}

func TestTheMachinesDrainTimeoutReachesDrainAndLeave(t *testing.T) {
	n := newNode(t)
	n.blockedPod("ledger")
	assert.Contains(t, lab.MustRun(t, "slipway", "check-settings", n.settings(`{"drain-timeout": "47m"}`)), "No fault found")
	for within, words := range map[string][]string{"4[67]m": {"drain"}, "4[67]m.*for good": {"leave"}, "2[23]m": {"drain", "--timeout=23m"}} {
		process := n.startBlocked(words[0], words[1:]...)
		process.Kill()
		assert.Regexp(t, "is leaving within "+within, process.Log())
	}
}
