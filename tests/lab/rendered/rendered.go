// Package rendered stores the files of the lab's hosts, with what they share stored once.
package rendered

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"slipway/tests/lab/checkout"
)

// Folder, in tests/rendered, holds the packed hosts.
const Folder = "lab"

// Beside the hosts' own paths, a packed tree has these.
const (
	hostsFile = "hosts" // Their names.
	linksFile = "links" // Their symbolic links, as if each host listed its own in a file.
	arrow     = " -> "
)

// Tree is files by their paths from a root.
type Tree = map[string]checkout.File

// Read returns the files of each host, as the checkout has them.
func Read() (map[string]Tree, error) {
	packed, err := checkout.ReadTree(checkout.Path("tests", "rendered", Folder))
	if err != nil {
		return nil, err
	}
	return Unpack(packed)
}

// Pack returns one text for each path that any of the hosts has.
func Pack(hosts map[string]Tree) (Tree, error) {
	names := slices.Sorted(maps.Keys(hosts))
	texts := map[string]map[string]string{} // By path, then by host.
	for _, host := range names {
		if !slices.Equal(strings.Fields(host), []string{host}) {
			return nil, fmt.Errorf("%q cannot be a host's name: it must be one word", host)
		}
		own, err := listLinks(hosts[host])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", host, err)
		}
		for path, text := range own {
			if texts[path] == nil {
				texts[path] = map[string]string{}
			}
			texts[path][host] = text
		}
	}
	packed := Tree{hostsFile: {Text: strings.Join(names, "\n") + "\n"}}
	for path, byHost := range texts {
		text, err := merge(names, byHost)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		packed[path] = checkout.File{Text: text}
	}
	return packed, nil
}

// listLinks returns a host's texts by path, with its links as one more.
func listLinks(files Tree) (map[string]string, error) {
	texts := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(files)) {
		switch file := files[path]; {
		case path == hostsFile || path == linksFile:
			return nil, fmt.Errorf("the path %s is reserved", path)
		case file.Link == "":
			texts[path] = file.Text
		case strings.Contains(path, arrow) || strings.Contains(path+file.Link, "\n"):
			return nil, fmt.Errorf("the link %q cannot be listed on one line", path)
		default:
			texts[linksFile] += path + arrow + file.Link + "\n"
		}
	}
	return texts, nil
}

// Unpack undoes Pack.
func Unpack(packed Tree) (map[string]Tree, error) {
	names := strings.Fields(packed[hostsFile].Text)
	hosts := map[string]Tree{}
	for _, host := range names {
		hosts[host] = Tree{}
	}
	for path, file := range packed {
		if path == hostsFile {
			continue
		}
		byHost, err := split(names, file.Text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		for host, text := range byHost {
			if path != linksFile {
				hosts[host][path] = checkout.File{Text: text}
			} else if err := addLinks(hosts[host], text); err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	return hosts, nil
}

func addLinks(files Tree, list string) error {
	for line := range strings.Lines(list) {
		path, target, _ := strings.Cut(strings.TrimSuffix(line, "\n"), arrow)
		if target == "" {
			return fmt.Errorf("%q is not a link", line)
		}
		files[path] = checkout.File{Link: target}
	}
	return nil
}
