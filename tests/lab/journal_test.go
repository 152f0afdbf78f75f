package lab

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJournalNamesUnitsWhateverSystemdCallsThem(t *testing.T) {
	const unit = `"SYSLOG_IDENTIFIER": "systemd", "UNIT": "a.service", `
	for fields, want := range map[string]string{
		unit + `"MESSAGE": "Stopping Agent...", "JOB_TYPE": "stop"`:                                "systemd: Stopping a.service",
		unit + `"MESSAGE": "Stopped Agent.", "JOB_TYPE": "restart", "JOB_RESULT": "done"`:          "systemd: Stopped a.service",
		unit + `"MESSAGE": "Finished Agent.", "JOB_TYPE": "start", "JOB_RESULT": "done"`:           "systemd: Started a.service",
		unit + `"MESSAGE": "Agent was skipped because", "JOB_TYPE": "start", "JOB_RESULT": "done"`: "systemd: Skipped a.service",
		unit + `"MESSAGE": "Failed to start Agent.", "JOB_TYPE": "start", "JOB_RESULT": "failed"`:  "systemd: a.service: the start job ended with the result failed",
		unit + `"MESSAGE": "Timed out stopping A.", "JOB_TYPE": "stop", "JOB_RESULT": "timeout"`:   "systemd: a.service: the stop job timed out",
		unit + `"MESSAGE": "a.service: Failed with result 'timeout'.", "UNIT_RESULT": "timeout"`:   "systemd: a.service: timed out",
		`"SYSLOG_IDENTIFIER": "systemd", "UNIT": ["a", "b"], "MESSAGE": "Found ordering cycle"`:    "systemd: Found ordering cycle",
		`"SYSLOG_IDENTIFIER": "slipway", "MESSAGE": "Stopped 1 pod sandbox"`:                       "slipway: Stopped 1 pod sandbox",
	} {
		var entry record
		require.NoError(t, json.Unmarshal([]byte("{"+fields+"}"), &entry))
		assert.Equal(t, want, entry.line())
	}
}
