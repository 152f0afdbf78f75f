// Package command defines the commands of slipway-addons.
package command

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/addons/plan"
	"slipway/internal/cli"
)

const shownProblems = 50

// App returns the slipway-addons program.
func App() *urfave.App {
	return &urfave.App{
		Name:     "slipway-addons",
		Usage:    "bring a cluster's add-ons up in dependency order, under one deadline",
		Commands: []*urfave.Command{planCommand(), applyCommand()},
	}
}

// FileLast moves the arguments of a command line behind its flags, since flags are read only up to the
// first argument. Every flag but --help takes a value.
func FileLast(args []string) []string {
	if len(args) < 3 {
		return args
	}
	flags, files := slices.Clone(args[:2]), []string{"--"}
	for rest := args[2:]; len(rest) > 0; rest = rest[1:] {
		switch word := rest[0]; {
		case word == "--":
			return slices.Concat(flags, files, rest[1:])
		case !strings.HasPrefix(word, "-"):
			files = append(files, word)
		case strings.Contains(word, "="):
			flags = append(flags, word)
		case len(rest) == 1 || slices.Contains([]string{"h", "help"}, strings.TrimLeft(word, "-")):
			return append(flags, word)
		default:
			flags, rest = append(flags, word, rest[1]), rest[1:]
		}
	}
	return append(flags, files...)
}

// planFlags are those that loadPlan reads.
func planFlags() []urfave.Flag {
	timeout := cli.DurationFlag("timeout", "give the whole run `TIME`", 0)
	timeout.(*urfave.GenericFlag).DefaultText = "the file's timeout, else 15m more than those that the add-ons state"
	return []urfave.Flag{
		timeout,
		&urfave.StringFlag{Name: "kube-version", Usage: "check the charts as they render for Kubernetes `VERSION`", DefaultText: "the file's kubeVersion"},
		cli.LogLevelFlag(),
	}
}

func loadPlan(c *urfave.Context) (*plan.Plan, error) {
	if c.NArg() != 1 {
		return nil, cli.Usagef("give one add-on file, as in '%s addons.yaml'", c.Command.HelpName)
	}
	p, err := plan.Load(c.Args().First(), plan.Options{Timeout: c.Duration("timeout"), KubeVersion: c.String("kube-version")})
	if err == nil {
		return p, nil
	}
	if missing := new(fs.PathError); errors.As(err, &missing) && missing.Path == c.Args().First() {
		return nil, cli.Usagef("cannot read %s (%w): give the path of an add-on file", missing.Path, missing.Err)
	}
	problems := flatten(err)
	if len(problems) == 1 {
		return nil, cli.Usagef("%w", problems[0])
	}
	for _, problem := range problems[:min(len(problems), shownProblems)] {
		_, _ = fmt.Fprintln(c.App.ErrWriter, problem)
	}
	return nil, cli.Usagef("%s has %d mistakes, and nothing was applied", c.Args().First(), len(problems))
}

func flatten(err error) (problems []error) {
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) {
		return []error{err}
	}
	for _, one := range joined.Unwrap() {
		problems = append(problems, flatten(one)...)
	}
	return problems
}
