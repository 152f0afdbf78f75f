package commands

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"slipway/tests/lab"
)

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^slipway version \S+\n$`, lab.MustRun(t, "slipway", "--version"))
	assert.Regexp(t, `^\S+\n$`, lab.MustRun(t, "slipway", "scuttle", "-version"))
}

func TestHelpHasExamples(t *testing.T) {
	for _, way := range []string{"--help", "-h", "help"} {
		assert.Contains(t, lab.MustRun(t, "slipway", way), "COMMANDS:")
	}
	for _, command := range strings.Split("scuttle,drain,uncordon,node record,node check,clear-pods,status,hurry,report,doctor,reboot,power-off,lock,leave,join,dns guard,prepare", ",") {
		assert.Regexp(t, `(?s)Example.*slipway `+command, lab.MustRun(t, "slipway", append(strings.Fields(command), "-help")...))
	}
}

func TestBashCompletesCommandsAndFlags(t *testing.T) {
	script := lab.MustRun(t, "slipway", "completion", "bash")
	for line, want := range map[string]string{"dr": "drain", "node ch": "check", "drain --timeout 5 --dry": "--dry-run"} {
		assert.Equal(t, want+"\n", lab.MustRun(t, "bash", "-c",
			script+"COMP_WORDS=(slipway "+line+`); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _slipway; echo "${COMPREPLY[@]}"`))
	}
}

func TestColourIsOnlyForATerminalWithoutNO_COLOR(t *testing.T) {
	n := newNode(t)
	n.expect(0, "drain")
	assert.NotContains(t, n.expect(0, "report"), "\x1b[")
	onTerminal := func(environment string) string {
		return lab.MustRun(t, "script", "-qec", "TERM=xterm "+environment+" "+n.command("report").String(), "/dev/null")
	}
	assert.Contains(t, onTerminal(""), "\x1b[32mClean")
	assert.NotContains(t, onTerminal("NO_COLOR=1"), "\x1b[")
}
