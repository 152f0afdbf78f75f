// Package textfile reads small text files, however an editor saved them, and refuses large ones unread.
package textfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Size is a number of bytes.
type Size int64

// The units of a limit.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
)

const maxConfigSize = 4 * MiB

func (s Size) String() string {
	if s%MiB == 0 {
		return fmt.Sprintf("%d MiB", s/MiB)
	}
	return fmt.Sprintf("%d KiB", s/KiB)
}

// TooLargeError says that something has more than its limit.
type TooLargeError struct {
	Name  string
	Limit Size
}

func (e TooLargeError) Error() string { return fmt.Sprintf("%s is larger than %s", e.Name, e.Limit) }

// ReadAll returns all of a stream as it is, but stops one byte past the limit. The name is for the error.
func ReadAll(name string, stream io.Reader, limit Size) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(stream, int64(limit)+1))
	if Size(len(data)) > limit {
		return nil, TooLargeError{name, limit}
	}
	return data, err
}

// Bytes returns a file as it is.
func Bytes(path string, limit Size) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(path, file, limit)
}

// ReadUpTo returns a file as UTF-8, with no byte order mark and with LF line ends.
func ReadUpTo(path string, limit Size) (string, error) {
	data, err := Bytes(path, limit)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

// Read is ReadUpTo for a configuration file.
func Read(path string) (string, error) { return ReadUpTo(path, maxConfigSize) }

var commentLine = regexp.MustCompile(`(?m)^[ \t]*//.*`)

// ReadJSON is Read for JSON that people edit. It blanks the lines that begin with //, and a YAML parser does the rest.
func ReadJSON(path string) ([]byte, error) {
	text, err := Read(path)
	return []byte(commentLine.ReplaceAllString(text, "")), err
}

// CheckSize holds the configuration files that a library will read to Read's limit. They may be absent.
func CheckSize(paths ...string) error {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && (Size(info.Size()) > maxConfigSize || info.Mode()&fs.ModeDevice != 0) {
			return fmt.Errorf("%s is not a file of at most %s", path, maxConfigSize)
		}
	}
	return nil
}
