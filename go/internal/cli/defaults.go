package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/urfave/cli/v2"
)

const (
	defaultsPath    = "/etc/slipway/flags.json"
	maxDefaultsSize = 1 << 20
)

// ApplyDefaults sets the flags that neither the command line nor the environment gave from the machine's
// own file, so that commands typed on a node agree with its units. A command ignores flags that it lacks.
func ApplyDefaults(c *cli.Context) error {
	path := cmp.Or(os.Getenv("SLIPWAY_FLAGS"), defaultsPath)
	defaults, err := readDefaults(path)
	for _, flag := range c.Command.Flags {
		name := flag.Names()[0]
		value, given := defaults[name]
		if !given || value == nil || c.IsSet(name) {
			continue
		}
		values, isList := value.([]any)
		if !isList {
			values = []any{value}
		}
		for _, value := range values {
			if setErr := c.Set(name, fmt.Sprint(value)); setErr != nil {
				err = fmt.Errorf("%q is no value for %s: %w", value, name, setErr)
			}
		}
	}
	if err != nil {
		return Usagef("cannot use the flags in %s: %w: repair or remove the file", path, err)
	}
	return nil
}

func readDefaults(path string) (defaults map[string]any, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxDefaultsSize+1))
	if len(data) > maxDefaultsSize {
		return nil, errors.New("it is larger than 1 MiB")
	}
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); err != nil || len(data) == 0 {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err = decoder.Decode(&defaults)
	return defaults, err
}
