// Package kernelargs compares kernel command lines by what the kernel makes of them.
package kernelargs

import "strings"

// Argument is one word of a command line.
type Argument struct {
	Name  string // With underscores for dashes, which the kernel takes as the same.
	Value string // Without its quotes.
	Text  string // As it was written.
}

// Split returns the arguments that are the kernel's: those before "--".
func Split(line string) []Argument {
	var arguments []Argument
	start, quoted := 0, false
	for i := 0; i <= len(line); i++ {
		if i < len(line) && (quoted || strings.IndexByte(" \t\n\v\f\r", line[i]) < 0) {
			quoted = quoted != (line[i] == '"')
			continue
		}
		text := line[start:i]
		start = i + 1
		if text == "--" || text == `"--"` {
			break
		}
		if text != "" {
			arguments = append(arguments, argument(text))
		}
	}
	return arguments
}

// argument drops the quotes around a whole word or around its value. Any others stay.
func argument(text string) Argument {
	word, wordQuoted := strings.CutPrefix(text, `"`)
	name, value, hasValue := strings.Cut(word, "=")
	value, valueQuoted := strings.CutPrefix(value, `"`)
	if hasValue && (wordQuoted || valueQuoted) {
		value = strings.TrimSuffix(value, `"`)
	} else if wordQuoted {
		name = strings.TrimSuffix(name, `"`)
	}
	return Argument{Name: strings.ReplaceAll(name, "-", "_"), Value: value, Text: text}
}
