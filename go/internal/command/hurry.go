package command

import (
	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/lifecycle/state"
)

func hurryCommand() *urfave.Command {
	return &urfave.Command{
		Name:  "hurry",
		Usage: "cut a running departure short, still giving pods their grace periods",
		Description: `If the machine is going regardless, blocked pods are deleted now. If not, they stay, and the
drain fails now. Volumes are no longer awaited.

Example:
  slipway hurry`,
		Flags: localFlags(),
		Action: onState(func(c *urfave.Context, store *state.Store) error {
			hurried, err := store.Hurry()
			if err != nil {
				return err
			}
			text := "No departure is under way"
			switch {
			case hurried == nil:
			case hurried.Forced:
				text = "Hurrying: blocked pods are deleted now, each with its grace period"
			default:
				text = "Hurrying: the drain ends once the evicted pods are gone, and blocked pods stay"
			}
			return cli.Print(c, map[string]bool{"hurried": hurried != nil}, text)
		}),
	}
}
