package carrier

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"slipway/internal/host/textfile"
)

// maxDepth is how many scripts deep a command is followed.
const maxDepth = 4

var (
	shells = []string{"sh", "bash", "dash", "ash", "zsh", ".", "source"}
	// preambles are the words that can stand before a command's program.
	preambles  = []string{"!", "{", "busybox", "command", "do", "elif", "else", "env", "exec", "export", "if", "local", "then", "until", "while"}
	assignment = regexp.MustCompile(`^(\w+)=(.*)$`)
	shebang    = regexp.MustCompile(`^#!.*\b(ba|da|a|z)?sh\b`)
	// A token is a comment, a word with its quotes, or what ends a command.
	token = regexp.MustCompile(`#.*|(?:"(?:[^"\\]|\\.)*"|'[^']*'|\\.|[^\s"'\\;&|()` + "`" + `])+|[\n;&|()` + "`" + `]`)
)

// script is all that a unit runs, with its shell scripts read in. A word still has a $ where the value
// of a variable cannot be told.
type script struct {
	Unit
	start, stop [][]string
}

func readScript(unit Unit) script {
	variables := map[string]string{}
	for _, entry := range unit.Environment {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	read := func(commands [][]string) [][]string {
		r := reader{variables: variables}
		for _, file := range unit.EnvironmentFiles {
			text, _ := textfile.Read(file) // It may be optional.
			r.readText(text, 0)
		}
		r.commands = nil
		for _, command := range commands {
			r.readCommand(command, 0)
		}
		return r.commands
	}
	return script{unit, read(unit.Start), read(unit.Stop)}
}

// reader collects the simple commands of shell text. It runs nothing, and takes every branch.
type reader struct {
	variables map[string]string
	commands  [][]string
}

func (r *reader) expand(word string) string {
	return os.Expand(word, func(name string) string {
		if value, known := r.variables[name]; known {
			return value
		}
		return "$" + name
	})
}

func (r *reader) readText(text string, depth int) {
	var words []string
	for _, word := range token.FindAllString(strings.ReplaceAll(text, "\\\n", " ")+"\n", -1) {
		switch {
		case word[0] == '#':
		case strings.Contains("\n;&|()`", word):
			r.readCommand(words, depth)
			words = nil
		default:
			words = append(words, strings.NewReplacer(`"`, "", `'`, "").Replace(word))
		}
	}
}

func (r *reader) readCommand(words []string, depth int) {
	for ; len(words) > 0; words = words[1:] {
		if match := assignment.FindStringSubmatch(words[0]); match != nil {
			r.variables[match[1]] = r.expand(match[2])
		} else if !slices.Contains(preambles, filepath.Base(words[0])) {
			break
		}
	}
	if len(words) == 0 || depth > maxDepth {
		return
	}
	isShell := slices.Contains(shells, filepath.Base(words[0]))
	if isShell {
		// What follows the options is the text after -c, and else a file.
		i := slices.IndexFunc(words[1:], func(word string) bool { return !strings.HasPrefix(word, "-") && word != "pipefail" }) + 1
		if i == 0 {
			return
		}
		if slices.ContainsFunc(words[1:i], func(option string) bool { return !strings.HasPrefix(option, "--") && strings.Contains(option, "c") }) {
			r.readText(strings.ReplaceAll(words[i], "$$", "$"), depth+1) // A unit writes a dollar sign twice.
			return
		}
		words = words[i:]
	}
	if words = strings.Fields(r.expand(strings.Join(words, " "))); len(words) == 0 {
		return
	}
	if text := r.file(words[0]); text != "" && (isShell || shebang.MatchString(text)) {
		for i, argument := range words {
			r.variables[strconv.Itoa(i)] = argument
		}
		r.readText(text, depth+1)
		return
	}
	r.commands = append(r.commands, words)
}

// file returns the text of a program, unless that is large or a tool whose arguments say more.
func (r *reader) file(path string) string {
	info, err := os.Stat(path)
	if _, isTool := tools[filepath.Base(path)]; isTool || !filepath.IsAbs(path) || err != nil || !info.Mode().IsRegular() || info.Size() > int64(256*textfile.KiB) {
		return ""
	}
	text, _ := textfile.Read(path)
	return text
}
