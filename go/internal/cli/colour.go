package cli

import (
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"
)

// Colour is an ANSI foreground colour.
type Colour string

// The colours: for what is well, what is doubtful and what is wrong.
const (
	Green  Colour = "32"
	Yellow Colour = "33"
	Red    Colour = "31"
)

// Paint colours a text, or leaves it plain.
type Paint func(Colour, string) string

// Painter colours only for a terminal, and not when NO_COLOR is set.
func Painter(c *cli.Context) Paint {
	out, isFile := c.App.Writer.(*os.File)
	if !isFile || !term.IsTerminal(int(out.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return func(_ Colour, text string) string { return text }
	}
	return func(colour Colour, text string) string { return "\x1b[" + string(colour) + "m" + text + "\x1b[0m" }
}
