package bootentry

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"slipway/internal/host/textfile"
)

// counter is the part of an entry's file name that counts its remaining tries.
var counter = regexp.MustCompile(`\+(\d+)(-\d+)?\.conf$`)

// systemdBoot follows the loader's order of precedence. Where a pattern matches several entries, it
// returns them all.
func (l Loader) systemdBoot(root string) ([]string, error) {
	config, err := textfile.Read(filepath.Join(root, l.Path, "loader/loader.conf"))
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(root, cmp.Or(l.EntriesPath, l.Path), "loader/entries")
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, choice := range []struct {
		pattern    string
		needsTries bool
	}{
		{variable(root, "LoaderEntryOneShot"), false},
		{variable(root, "LoaderEntryPreferred"), true},
		{variable(root, "LoaderEntryDefault"), false},
		{last(values(config, `preferred[ \t]`)), true},
		{cmp.Or(last(values(config, `default[ \t]`)), "*"), false},
	} {
		if choice.pattern == "" {
			continue
		}
		var lines []string
		for _, file := range files {
			id := counter.ReplaceAllString(file.Name(), ".conf")
			matches, _ := filepath.Match(strings.TrimSuffix(strings.Trim(choice.pattern, `"`), ".conf")+".conf", id)
			tries := counter.FindStringSubmatch(file.Name())
			if !matches || (choice.needsTries && tries != nil && strings.Trim(tries[1], "0") == "") {
				continue
			}
			entry, err := textfile.Read(filepath.Join(dir, file.Name()))
			if err != nil {
				return nil, err
			}
			lines = append(lines, strings.Join(values(entry, `options[ \t]`), " "))
		}
		if len(lines) > 0 {
			return lines, nil
		}
		if !choice.needsTries {
			return nil, fmt.Errorf("systemd-boot will start %q, which is not in %s", choice.pattern, dir)
		}
	}
	return nil, fmt.Errorf("%s has no entry", dir)
}

// variable reads one of the loader's EFI variables: four bytes of attributes, then ASCII as UTF-16.
func variable(root, name string) string {
	data, _ := os.ReadFile(filepath.Join(root, "sys/firmware/efi/efivars", name+"-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f"))
	return strings.ReplaceAll(string(data[min(4, len(data)):]), "\x00", "")
}
