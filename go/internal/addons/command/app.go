// Package command defines the commands of slipway-addons.
package command

import (
	"context"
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
		Commands: []*urfave.Command{planCommand(), diffCommand(), applyCommand()},
	}
}

// FileLast moves the arguments of a command line behind its flags, since flags are read only up to the
// first argument. Every flag but --help and --with-needs takes a value.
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
		case strings.Contains(word, "="), strings.TrimLeft(word, "-") == "with-needs":
			flags = append(flags, word)
		case len(rest) == 1 || slices.Contains([]string{"h", "help"}, strings.TrimLeft(word, "-")):
			return append(flags, word)
		default:
			flags, rest = append(flags, word, rest[1]), rest[1:]
		}
	}
	return append(flags, files...)
}

// planFlags are those that openFile and checked read.
func planFlags() []urfave.Flag {
	timeout := cli.DurationFlag("timeout", "give the whole run `TIME`", 0)
	timeout.(*urfave.GenericFlag).DefaultText = "the file's timeout, else 15m more than those that the add-ons state"
	return []urfave.Flag{
		timeout,
		&urfave.StringFlag{Name: "kube-version", Usage: "without a cluster, render the charts for Kubernetes `VERSION`", DefaultText: "the file's kubeVersion"},
		cli.ListFlag("api-versions", "without a cluster, tell the charts that it has `API`, as group/version or group/version/Kind"),
		cli.ListFlag("only", "take only the add-on `NAME`"),
		&urfave.BoolFlag{Name: "with-needs", Usage: "with --only, also take all that those add-ons need"},
		cli.LogLevelFlag(),
	}
}

func openFile(c *urfave.Context) (*plan.Draft, error) {
	if c.NArg() != 1 {
		return nil, cli.Usagef("give one add-on file, as in '%s addons.yaml'", c.Command.HelpName)
	}
	if c.Bool("with-needs") && !c.IsSet("only") {
		return nil, cli.Usagef("--with-needs adds to --only: name an add-on with --only, or leave both out to take all")
	}
	draft, err := plan.Open(c.Args().First(), plan.Options{
		Timeout: c.Duration("timeout"), KubeVersion: c.String("kube-version"), APIVersions: words(c, "api-versions"),
	})
	if missing := new(fs.PathError); errors.As(err, &missing) && missing.Path == c.Args().First() {
		return nil, cli.Usagef("cannot read %s (%w): give the path of an add-on file", missing.Path, missing.Err)
	} else if err != nil {
		return nil, mistakes(c, err)
	}
	return draft, nil
}

// words returns the values of a flag that can be repeated, or take a list with commas.
func words(c *urfave.Context, flag string) (all []string) {
	for _, value := range cli.List(c, flag) {
		all = append(all, strings.Split(value, ",")...)
	}
	return all
}

// checked checks the whole file, and then narrows it to the add-ons of --only.
func checked(c *urfave.Context, check func(context.Context) (*plan.Plan, error)) (*plan.Plan, error) {
	p, err := check(c.Context)
	if only := words(c, "only"); err == nil && len(only) > 0 {
		err = p.Only(only, c.Bool("with-needs"))
	}
	if err != nil {
		return nil, mistakes(c, err)
	}
	return p, nil
}

func mistakes(c *urfave.Context, err error) error {
	problems := flatten(err)
	if len(problems) == 1 {
		return cli.Usagef("%w", problems[0])
	}
	for _, problem := range problems[:min(len(problems), shownProblems)] {
		_, _ = fmt.Fprintln(c.App.ErrWriter, problem)
	}
	return cli.Usagef("%s has %d mistakes, and nothing was applied", c.Args().First(), len(problems))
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
