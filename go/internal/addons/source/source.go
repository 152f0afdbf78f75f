// Package source reads YAML and JSON files the way kubectl does, and keeps the line of every value.
package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"slipway/internal/host/textfile"
)

// MaxFileSize is the size of the largest file that is read.
const MaxFileSize = 32 * textfile.MiB

// Position is a place in a file. Line is 0 where it is not known.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Error is a mistake at a known place.
type Error struct {
	Position
	Message string
}

func (e *Error) Error() string { return e.String() + ": " + e.Message }

// Errorf reports a mistake at the position.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{p, fmt.Sprintf(format, args...)}
}

// Blame puts an error that has no position of its own at this one.
func (p Position) Blame(err error) error {
	if err == nil || errors.As(err, new(*Error)) {
		return err
	}
	var pathError *fs.PathError
	if errors.As(err, &pathError) {
		return p.Errorf("cannot read %s: %v (paths are relative to the add-on file)", pathError.Path, pathError.Err)
	}
	return p.Errorf("%v", err)
}

// ReadFile returns a file's documents, without the empty ones.
func ReadFile(path string) ([]Node, error) {
	data, err := textfile.Bytes(path, MaxFileSize)
	if errors.As(err, new(textfile.TooLargeError)) {
		return nil, Position{File: path}.Errorf("the file is larger than %s: split it", MaxFileSize)
	} else if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse returns the documents in data, without the empty ones.
func Parse(file string, data []byte) ([]Node, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, Position{File: file}.Errorf("%v: save the file as UTF-8", err)
	}
	var documents []Node
	for decoder := yaml.NewDecoder(bytes.NewReader(jsonAsYAML(text))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, withHint(syntaxError(Position{File: file}, err), text)
		}
		retag(&document)
		if root := wrap(file, document.Content[0]); !root.IsNull() {
			documents = append(documents, root)
		}
	}
}

var jsonOnly = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\.|[\x{7f}-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// jsonAsYAML rewrites what a JSON string may have and a YAML string may not: a character escaped as two
// halves, an escaped slash, and some unescaped control characters.
func jsonAsYAML(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	return jsonOnly.ReplaceAllFunc(text, func(written []byte) []byte {
		var character string
		if json.Unmarshal(fmt.Appendf(nil, `"%s"`, written), &character) != nil {
			return written
		}
		quoted := strconv.QuoteToASCII(character)
		return []byte(quoted[1 : len(quoted)-1])
	})
}

var yamlLine = regexp.MustCompile(`line (\d+): (.*)`)

func syntaxError(at Position, err error) *Error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if match := yamlLine.FindStringSubmatch(message); match != nil {
		at.Line, _ = strconv.Atoi(match[1])
		message = match[2]
	} else if strings.Contains(message, "UTF-8") || strings.Contains(message, "control characters") {
		message += ": save the file as UTF-8"
	} else if at.Line == 0 && !strings.Contains(message, "anchor") {
		at.Line = 1 // The parser leaves out the number of the first line.
	}
	return &Error{at, "not valid YAML or JSON: " + message}
}

// hints explain what editors and web pages leave in a file, which the parser's words do not.
var hints = []struct {
	pattern *regexp.Regexp
	remedy  string
}{
	{regexp.MustCompile("^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "begin comments with #"},
	{regexp.MustCompile(`\x{a0}`), "replace the no-break space with a plain one"},
	{regexp.MustCompile(`^ *\t`), "indent with spaces, not tabs"},
}

// withHint looks at the error's line and at its neighbours, since the parser may stop a line early or late.
func withHint(err *Error, text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; number < err.Line-1 || number > err.Line+1 {
			continue
		}
		for _, hint := range hints {
			if hint.pattern.Match(line) {
				return Position{err.File, number}.Errorf("%s: %s", err.Message, hint.remedy)
			}
		}
	}
	return err
}
