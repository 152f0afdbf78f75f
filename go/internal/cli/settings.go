package cli

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
	"sigs.k8s.io/yaml"

	"slipway/internal/host/textfile"
)

const settingsPath = "/etc/slipway/flags.json"

// Settings are the machine's own defaults for flags, so that commands typed on a node agree with its units.
type Settings struct {
	Path string
	// Values are the usable ones, by the flag's name.
	Values map[string][]string
	Faults []Fault

	applied map[string]bool
}

// Fault is something in the file that has no effect.
type Fault struct {
	// Key is the flag that it concerns, or was probably meant for. It is empty if that could be any, or none.
	Key     string
	Message string
	// Lost says that a setting which the operator meant is lost, and Invalid that this is no mere guess.
	Lost, Invalid bool
}

// Shape says what the file may hold.
type Shape struct {
	// Flags are ones that no command line has set. Their values are changed.
	Flags []cli.Flag
	// Checks test a value further than its flag's type does.
	Checks map[string]func(string) error
}

// ReadSettings reads the given file, else that of $SLIPWAY_FLAGS, else the usual one, which alone may be absent.
func ReadSettings(path string, shape Shape) *Settings {
	named := cmp.Or(path, os.Getenv("SLIPWAY_FLAGS"))
	s := &Settings{Path: cmp.Or(named, settingsPath), Values: map[string][]string{}, applied: map[string]bool{}}
	var entries map[string]any
	text, err := textfile.ReadJSON(s.Path)
	if err == nil {
		entries, err = parseEntries(text)
	}
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && named != "":
		s.Faults = append(s.Faults, Fault{Lost: true, Message: fmt.Sprintf(
			"the file of flags %s does not exist: correct its name, as in SLIPWAY_FLAGS", s.Path)})
	case absent:
	case err != nil:
		s.fault(Fault{Lost: true, Invalid: true}, "%v: repair or remove the file", err)
	default:
		s.findRepeats(text)
		s.take(entries, shape)
	}
	return s
}

// parseEntries reads an object as the only item of a list, since the parser would ignore whatever follows it.
func parseEntries(text []byte) (entries map[string]any, err error) {
	if bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		var all []any
		if err = yaml.Unmarshal(slices.Concat([]byte("["), text, []byte("\n]")), &all); err == nil && len(all) > 1 {
			return nil, errors.New("there is more after the closing brace")
		}
	}
	if err == nil {
		err = yaml.Unmarshal(text, &entries)
	}
	if err != nil {
		return nil, errors.New("it is not one JSON object: " + strings.TrimPrefix(err.Error(), "error converting YAML to JSON: yaml: "))
	}
	return entries, nil
}

func (s *Settings) fault(fault Fault, format string, args ...any) {
	fault.Message = fmt.Sprintf("cannot use the flags in %s: ", s.Path) + fmt.Sprintf(format, args...)
	s.Faults = append(s.Faults, fault)
}

var repeatedKey = regexp.MustCompile(`key "(.*)" already set in map`)

func (s *Settings) findRepeats(text []byte) {
	if _, err := yaml.YAMLToJSONStrict(text); err != nil {
		for _, match := range repeatedKey.FindAllStringSubmatch(err.Error(), -1) {
			s.fault(Fault{Key: match[1], Lost: true}, "the key %q is repeated, and only its last value counts: "+
				"give it once, with a list if it takes several", match[1])
		}
	}
}

func (s *Settings) take(entries map[string]any, shape Shape) {
	known := flag.NewFlagSet("", flag.ContinueOnError)
	var names []string
	for _, one := range shape.Flags {
		if name := one.Names()[0]; known.Lookup(name) == nil && one.Apply(known) == nil {
			names = append(names, name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		target := known.Lookup(key)
		if target == nil {
			s.unknown(key, names)
			continue
		}
		values := asText(entries[key])
		if _, repeats := target.Value.(*list); len(values) > 1 && !repeats {
			s.fault(Fault{Key: key, Lost: true}, "%s takes one value, and only the last of its list counts", key)
		}
		for _, value := range values {
			err := target.Value.Set(value)
			if check := shape.Checks[key]; err == nil && check != nil {
				err = check(value)
			}
			if err != nil {
				s.fault(Fault{Key: key, Lost: true, Invalid: true}, "%.200q is no value for %s: %v", value, key, err)
			} else {
				s.Values[key] = append(s.Values[key], value)
			}
		}
	}
}

// asText returns an entry's values as a command line would give them. An object is its JSON.
func asText(entry any) (values []string) {
	list, isList := entry.([]any)
	if !isList {
		list = []any{entry}
	}
	for _, value := range list {
		if text, isText := value.(string); isText {
			values = append(values, text)
		} else if value != nil {
			text, _ := json.Marshal(value) // It was read from JSON.
			values = append(values, string(text))
		}
	}
	return values
}

func (s *Settings) unknown(key string, names []string) {
	const maxEdits, maxLength = 2, 100
	bare := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	typed := bare(strings.ToLower(key[:min(len(key), maxLength)]))
	edits := func(name string) int { return smetrics.WagnerFischer(typed, bare(name), 1, 1, 1) }
	nearest := slices.MinFunc(names, func(a, b string) int { return cmp.Compare(edits(a), edits(b)) })
	near := edits(nearest) <= min(maxEdits, len(typed)/3)
	for _, name := range names { // Like neverEvictPods.
		if !near && strings.Contains(name, "-") && strings.HasPrefix(typed, bare(name)) {
			nearest, near = name, true
		}
	}
	if near {
		s.fault(Fault{Key: nearest, Lost: true}, "the key %.100q is unknown: did you mean %q?", key, nearest)
	} else {
		s.fault(Fault{}, "the key %.100q is unknown: use the name of a flag, without its dashes, or remove it", key)
	}
}

// Apply sets the command's flags that neither the command line nor the environment gave. It ignores those that it lacks.
func (s *Settings) Apply(c *cli.Context) error {
	for _, one := range c.Command.Flags {
		name := one.Names()[0]
		if c.IsSet(name) {
			continue
		}
		for _, value := range s.Values[name] {
			if err := c.Set(name, value); err != nil {
				return Usagef("cannot use the flags in %s: %.200q is no value for %s: %w", s.Path, value, name, err)
			}
			s.applied[name] = true
		}
	}
	return setUpLogging(c)
}

// Applied reports whether any of the flags has its value from the file.
func (s *Settings) Applied(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return s.applied[name] })
}

// Concerns reports whether a fault can have cost a command a setting.
func (f Fault) Concerns(c *cli.Context) bool {
	has := slices.ContainsFunc(c.Command.Flags, func(one cli.Flag) bool {
		name := one.Names()[0]
		return name == f.Key || (name == "timeout" && f.Key == "drain-timeout" && !c.IsSet(name))
	})
	return f.Lost && (f.Key == "" || has)
}
