package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"

	"slipway/tests/lab/checkout"
	"slipway/tests/lab/rendered"
)

// reference handles the pages that need no Nix: the commands' help, and the picture of the order.
func reference(check bool) error {
	commands := "# Commands\n\n`make reference` writes this page from the programs' own help.\n"
	for _, program := range []string{"slipway", "slipway-fleet", "slipway-addons", "slipway-images"} {
		text, err := help(program)
		if err != nil {
			return err
		}
		commands += text
	}
	order, err := orderPicture()
	if err != nil {
		return err
	}
	return errors.Join(keep(check, "docs/commands.md", commands, "reference"), keep(check, "docs/order.md", order, "reference"))
}

func optionReference(check bool) error {
	var text string
	if err := nix(&text, "--argstr", "title", "Options", checkout.Path("tests", "nix", "render", "options.nix")); err != nil {
		return err
	}
	return keep(check, "docs/options.md", text, "render")
}

var subcommand = regexp.MustCompile(`(?m)^   ([a-z-]+) `)

// help returns a section for a command, and for each below it.
func help(words ...string) (string, error) {
	command := exec.Command(checkout.Path("build", words[0]), append(slices.Clone(words[1:]), "--help")...)
	command.Env = []string{}
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w: run `make build`", words, err)
	}
	text := fmt.Sprintf("\n## %s\n\n```\n%s\n```\n", strings.Join(words, " "), regexp.MustCompile(`(?m) +$`).ReplaceAllString(strings.TrimSpace(string(out)), ""))
	_, list, _ := strings.Cut(string(out), "\nCOMMANDS:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for _, match := range subcommand.FindAllStringSubmatch(list, -1) {
		below, err := help(append(slices.Clone(words), match[1])...)
		if err != nil {
			return "", err
		}
		text += below
	}
	return text, nil
}

// orderPicture draws the After= and Before= lines of a rendered worker, less those that others imply.
func orderPicture() (string, error) {
	hosts, err := rendered.Read()
	later := map[string][]string{}
	for name, file := range hosts["worker"] {
		name, isUnit := strings.CutPrefix(name, "etc/systemd/system/")
		if !isUnit {
			continue
		}
		unit := strings.TrimSuffix(strings.Split(name, "/")[0], ".d")
		for line := range strings.Lines(file.Text) {
			key, others, _ := strings.Cut(line, "=")
			for other := range strings.FieldsSeq(others) {
				if key == "After" {
					later[other] = append(later[other], unit)
				} else if key == "Before" && other != "shutdown.target" {
					later[unit] = append(later[unit], other)
				}
			}
		}
	}
	var precedes func(from, to string) bool
	precedes = func(from, to string) bool {
		return slices.ContainsFunc(later[from], func(next string) bool { return next == to || precedes(next, to) })
	}
	box := func(unit string) string {
		return fmt.Sprintf("%s[%q]", strings.ReplaceAll(strings.TrimSuffix(unit, path.Ext(unit)), "-", "_"), unit)
	}
	var arrows []string
	for from, units := range later {
		for _, to := range units {
			if !slices.ContainsFunc(units, func(via string) bool { return precedes(via, to) }) {
				arrows = append(arrows, "    "+box(from)+" --> "+box(to)+"\n")
			}
		}
	}
	slices.Sort(arrows)
	return "# Start and stop order\n\nUnits start along the arrows, and stop against them. `make reference` draws this from the rendered units of a\n" +
		"worker. [Shutdown](shutdown.md) gives the reasons.\n\n```mermaid\nflowchart TD\n" + strings.Join(slices.Compact(arrows), "") + "```\n", err
}
