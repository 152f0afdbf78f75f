package lab

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const unitDir = "/etc/systemd/system/"

// unitFile is the lines of a unit and its drop-ins. The content of the store files that they name stands
// in for those files' hashes, which rendering drops.
type unitFile []string

func (files Files) unit(name string) unitFile {
	var lines unitFile
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if file != unitDir+name && path.Dir(file) != unitDir+name+".d" {
			continue
		}
		for line := range strings.Lines(files[file].Text) {
			for _, stored := range storePath.FindAllString(line, -1) {
				line += files[stored].Text
			}
			if !strings.HasPrefix(line, "Description=") {
				lines = append(lines, strings.TrimSpace(line))
			}
		}
	}
	return lines
}

// SwitchPlan is what switch-to-configuration asks of systemd, besides starting the active targets.
type SwitchPlan struct{ Stop, Reload, Restart, Start []string }

// planSwitch applies switch-to-configuration's rules to the active services.
func planSwitch(from, to Files, active []string) (plan SwitchPlan) {
	for _, name := range active {
		old, next := from.unit(name), to.unit(name)
		_, hadFile := from[unitDir+name]
		_, hasFile := to[unitDir+name]
		switch {
		case slices.Equal(old, next):
		case hadFile && !hasFile:
			if !slices.Contains(old, "X-StopOnRemoval=false") {
				plan.Stop = append(plan.Stop, name)
			}
		// NixOS gives logind this key, also in a generation for which we render no drop-in.
		case slices.Contains(next, "X-ReloadIfChanged=true") || name == "systemd-logind.service":
			plan.Reload = append(plan.Reload, name)
		case slices.Contains(next, "X-RestartIfChanged=false"):
		case slices.Contains(next, "X-StopIfChanged=false"):
			plan.Restart = append(plan.Restart, name)
		default:
			plan.Stop, plan.Start = append(plan.Stop, name), append(plan.Start, name)
		}
	}
	return plan
}

// Switch deploys another of the hosts in tests/nix/hosts. A NixOS VM test has it as a specialisation. The
// guest has no switch-to-configuration, so its steps are replayed, and returned.
func (n *Node) Switch(t testing.TB, host string) *SwitchPlan {
	t.Helper()
	defer func() { n.generation = host }()
	if Attached() {
		system := "/run/booted-system"
		if host != os.Getenv(attachedVariable) {
			system += "/specialisation/" + host
		}
		if out, err := n.Try(system + "/bin/switch-to-configuration test 2>&1"); err != nil {
			state, _ := n.Try("systemctl list-units --state=failed,activating --no-pager; journalctl --boot --lines=80 --no-hostname")
			t.Fatalf("the deploy failed: %v\nAll that it said:\n%s\nUnits that are not up, and the end of the journal:\n%s", err, out, state)
		}
		return nil
	}
	systemctl := func(verb string, units ...string) {
		if len(units) > 0 {
			n.Run(t, "systemctl "+verb+" "+strings.Join(units, " "))
		}
	}
	units := func(filter string) []string {
		return strings.Fields(n.Run(t, "systemctl list-units --plain --no-legend "+filter+" | cut -d ' ' -f 1"))
	}
	from, to := Rendered(t, n.generation), Rendered(t, host)
	plan := planSwitch(from, to, units("--type=service --state=active,activating"))

	// NixOS stops these two at every switch.
	fileSystems := []string{"local-fs.target", "remote-fs.target"}
	systemctl("stop", slices.Concat(plan.Stop, fileSystems)...)
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(from)), func(file string) bool {
		_, kept := to[file]
		return kept
	})
	n.Run(t, "rm -f -- "+strings.Join(removed, " "))
	n.Install(t, to.WithStore(t))
	n.Run(t, "systemctl reset-failed && systemctl daemon-reload")
	systemctl("reload", plan.Reload...)
	systemctl("restart", plan.Restart...)
	systemctl("start", slices.Concat(plan.Start, fileSystems, []string{"multi-user.target", "timers.target"})...)
	require.Empty(t, units("--state=failed"), "the deploy would exit 4")
	return &plan
}
