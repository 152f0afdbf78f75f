// Package colour colours text for a terminal.
package colour

import (
	"io"
	"os"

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

// For colours only for a terminal, and not when NO_COLOR is set.
func For(writer io.Writer) Paint {
	out, isFile := writer.(*os.File)
	if !isFile || !term.IsTerminal(int(out.Fd())) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return func(_ Colour, text string) string { return text }
	}
	return func(colour Colour, text string) string { return "\x1b[" + string(colour) + "m" + text + "\x1b[0m" }
}
