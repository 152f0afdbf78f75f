package spec

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/internal/addons/source"
	"slipway/internal/cli/duration"
)

// decoder reads values of the expected types, and collects the mistakes that it meets.
type decoder struct {
	dir      string
	problems []error
}

type (
	reader func(source.Node)
	keys   map[string]reader
)

func (d *decoder) fail(at source.Position, format string, args ...any) {
	d.problems = append(d.problems, at.Errorf(format, args...))
}

// fields hands each value of a map to its key's reader, and returns the keys that had a value.
func (d *decoder) fields(n source.Node, what string, known keys) map[string]bool {
	names := slices.Sorted(maps.Keys(known))
	if !n.IsMap() {
		d.fail(n.Position, "expected %s here, with the keys %s", what, strings.Join(names, ", "))
		return nil
	}
	given, seen := map[string]bool{}, map[string]bool{}
	// Maps that are merged in with << are read last, since a map's own keys win.
	for queue := []source.Node{n}; len(queue) > 0; queue = queue[1:] {
		for key, value := range queue[0].Fields() {
			switch name, _ := key.Text(); {
			case name == "<<" && value.IsList():
				queue = append(queue, value.Items()...)
			case name == "<<" && value.IsMap():
				queue = append(queue, value)
			case known[name] == nil:
				d.fail(key.Position, "unknown key %q in %s: %s", name, what, source.Suggest(name, names))
			case !seen[name]:
				seen[name], given[name] = true, !value.IsNull()
				if given[name] {
					known[name](value)
				}
			}
		}
	}
	return given
}

func (d *decoder) require(n source.Node, what string, given map[string]bool, names ...string) {
	for _, name := range names {
		if n.IsMap() && !given[name] {
			d.fail(n.Position, "%s has no %s: add the key %q", what, name, name)
		}
	}
}

// each reads a list. A single value counts as a list of one.
func (d *decoder) each(read reader) reader {
	return func(n source.Node) {
		if !n.IsList() {
			read(n)
			return
		}
		for _, item := range n.Items() {
			read(item)
		}
	}
}

func (d *decoder) text(into *string) reader {
	return func(n source.Node) {
		if text, ok := n.Text(); ok && text != "" && !n.IsNull() {
			*into = text
		} else {
			d.fail(n.Position, "expected a word here, not a list, a map or nothing")
		}
	}
}

func (d *decoder) label(into *string) reader {
	return func(n source.Node) {
		d.text(into)(n)
		if *into != "" && len(validation.IsDNS1123Label(*into)) > 0 {
			d.fail(n.Position, "%q is not a valid name: use at most 63 lower-case letters, digits and inner hyphens", *into)
		}
	}
}

func (d *decoder) word(into *Word) reader {
	return func(n source.Node) {
		into.Position = n.Position
		d.text(&into.Text)(n)
	}
}

func (d *decoder) path(into *Word) reader {
	return func(n source.Node) {
		d.word(into)(n)
		if strings.Contains(into.Text, "://") {
			d.fail(n.Position, "%s is an address, and nothing is fetched: download it, and give its path", into.Text)
		} else if !filepath.IsAbs(into.Text) {
			into.Text = filepath.Join(d.dir, into.Text)
		}
	}
}

func (d *decoder) words(into *[]Word, read func(*Word) reader) reader {
	return d.each(func(n source.Node) {
		var word Word
		read(&word)(n)
		*into = append(*into, word)
	})
}

func (d *decoder) boolean(into *bool) reader {
	return func(n source.Node) {
		var ok bool
		if *into, ok = n.Bool(); !ok {
			d.fail(n.Position, "expected true or false here")
		}
	}
}

// allOrSome reads true, false, or a list of names.
func (d *decoder) allOrSome(all *bool, some *[]Word) reader {
	return func(n source.Node) {
		var isBoolean bool
		if *all, isBoolean = n.Bool(); n.IsList() {
			d.words(some, d.word)(n)
		} else if !isBoolean {
			d.fail(n.Position, "expected true, false or a list of names here")
		}
	}
}

func (d *decoder) values(into *map[string]any) reader {
	return func(n source.Node) {
		var err error
		if *into, err = n.Map(); err != nil {
			d.problems = append(d.problems, err)
		}
	}
}

func (d *decoder) timeout(into *Timeout) reader {
	return func(n source.Node) {
		written, _ := n.Text()
		limit, err := duration.Parse(written)
		if err != nil {
			d.fail(n.Position, "%q is no timeout: %v", written, err)
		}
		*into = Timeout{n.Position, limit}
	}
}
