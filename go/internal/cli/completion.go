package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
)

// The script is static. urfave's own runs the program at each key press, and this one drains nodes.
const bashScript = `_%[1]s() {
	local word command= words=
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		[[ $word == -* ]] && break
		command+=" $word"
	done
	case $command in
%[2]s	esac
	COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _%[1]s %[3]s
`

const zshScript = `#compdef %[1]s
local word command= choices=
for word in ${words[2,CURRENT-1]}; do
	[[ $word == -* ]] && break
	command+=" $word"
done
case $command in
%[2]sesac
compadd -- ${=choices} || _files
`

func completionCases(variable, path string, commands []*cli.Command, flags []cli.Flag) string {
	var words []string
	var cases string
	for _, command := range commands {
		if !command.Hidden {
			words = append(words, command.Name)
			cases += completionCases(variable, path+" "+command.Name, command.Subcommands, command.VisibleFlags())
		}
	}
	for _, flag := range flags {
		words = append(words, "--"+flag.Names()[0])
	}
	return fmt.Sprintf("\t%q) %s=%q ;;\n", path, variable, strings.Join(words, " ")) + cases
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name: "completion", Usage: "print a shell's completions", ArgsUsage: "bash|zsh|fish",
		Action: func(c *cli.Context) (err error) {
			app, script := c.App, ""
			switch c.Args().First() {
			case "bash":
				script = fmt.Sprintf(bashScript, strings.ReplaceAll(app.Name, "-", "_"), completionCases("words", "", app.Commands, app.VisibleFlags()), app.Name)
			case "zsh":
				script = fmt.Sprintf(zshScript, app.Name, completionCases("choices", "", app.Commands, app.VisibleFlags()))
			case "fish":
				script, err = app.ToFishCompletion()
			default:
				err = Usagef("name a shell: bash, zsh or fish")
			}
			if err != nil {
				return err
			}
			return Print(c, nil, script)
		},
	}
}
