// Package printable disarms text that comes from others.
package printable

import (
	"strings"
	"unicode"
)

// Line makes one line of a text, with nothing in it that a terminal would obey.
func Line(text string) string {
	return strings.Join(strings.FieldsFunc(strings.ToValidUTF8(text, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }), " ")
}
