package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/urfave/cli/v2"
	"sigs.k8s.io/yaml"

	"slipway/internal/host/textfile"
)

const defaultsPath = "/etc/slipway/flags.json"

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
	text, err := textfile.ReadJSON(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err == nil {
		err = yaml.Unmarshal(text, &defaults)
	}
	return defaults, err
}
