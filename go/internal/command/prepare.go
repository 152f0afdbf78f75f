package command

import urfave "github.com/urfave/cli/v2"

func prepareCommand() *urfave.Command { return &urfave.Command{Name: "prepare", Hidden: true} }
