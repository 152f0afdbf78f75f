// Package command defines the commands of slipway-fleet, one to a file.
package command

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/internal/cli"
	"slipway/internal/fleet/desk"
	"slipway/internal/kube"
)

// App returns the slipway-fleet program.
func App() *urfave.App {
	return &urfave.App{
		Name:  "slipway-fleet",
		Usage: "see, roll and power a whole fleet from your own machine",
		Commands: []*urfave.Command{
			statusCommand(), rollCommand(), afterRollCommand(), pauseCommand(), resumeCommand(), downCommand(), upCommand(), outOfServiceCommand(),
		},
	}
}

// flags are those of every command, and then the given ones.
func flags(more ...urfave.Flag) []urfave.Flag {
	return append([]urfave.Flag{
		&urfave.StringFlag{
			Name: "kubeconfig", EnvVars: []string{"KUBECONFIG"}, TakesFile: true, DefaultText: "~/.kube/config", Usage: "use your credential in `FILE`",
		},
		&urfave.StringFlag{Name: "context", DefaultText: "the current one", Usage: "use the kubeconfig's context `NAME`"},
		cli.OutputFlag(), cli.LogLevelFlag(),
	}, more...)
}

func selectorFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "selector", Aliases: []string{"l"}, Usage: "only the Nodes whose labels match `SELECTOR`"}
}

func selectorOf(c *urfave.Context) (labels.Selector, error) {
	selector, err := labels.Parse(c.String("selector"))
	if err != nil {
		return nil, cli.Usagef("--selector: %w: write one like pool=gpu", err)
	}
	return selector, nil
}

// onCluster makes a command's action of a function that needs the API server.
func onCluster(action func(*urfave.Context, *kube.Client) error) urfave.ActionFunc {
	return func(c *urfave.Context) error {
		client := kube.New(cmp.Or(c.String("kubeconfig"), clientcmd.RecommendedHomeFile), "")
		client.Context = c.String("context")
		if err := client.Check(); err != nil {
			return cli.Usagef("%w", err)
		}
		stop, err := cli.EndWithTerminal(c)
		defer stop()
		if err == nil {
			err = action(c, client)
		}
		if errors.As(err, new(desk.RefusalError)) {
			return cli.Usagef("%w", err)
		}
		return err
	}
}

func yesFlag() urfave.Flag { return &urfave.BoolFlag{Name: "yes", Usage: "do not ask first"} }

// confirm has the operator type a word, unless --yes is given.
func confirm(c *urfave.Context, question, word string) error {
	if c.Bool("yes") {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return cli.Usagef("nothing was changed, since there is no terminal to ask on: add --yes")
	}
	_, _ = fmt.Fprintf(c.App.ErrWriter, "%s\nType %q to go on: ", question, word)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // An error is a no.
		typed <- strings.TrimSpace(line)
	}()
	select {
	case line := <-typed:
		if line == word {
			return nil
		}
	case <-c.Done():
	}
	return errors.New("nothing was changed")
}

// finish prints a command's result. As JSON it is printed even with an error.
func finish(c *urfave.Context, result any, text string, err error) error {
	if err == nil || c.String("output") == "json" {
		return errors.Join(err, cli.Print(c, result, text))
	}
	return err
}
