package rendered

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A mark is a line that says which hosts have the lines below it, up to the next mark.
const (
	mark       = "#@ "
	markAll    = mark + "all"
	markAllBut = mark + "all but "
	markOnly   = mark + "only "
)

type line struct {
	text  string
	hosts []string
}

// merge makes one text of several hosts' texts, with marks.
func merge(all []string, byHost map[string]string) (string, error) {
	var lines []line
	for _, host := range slices.Sorted(maps.Keys(byHost)) {
		if strings.Contains("\n"+byHost[host], "\n"+mark) {
			return "", fmt.Errorf("a line of %s begins with %q, and would be read as a mark", host, mark)
		}
		// A final newline gives an empty last line, so texts with and without one stay apart.
		lines = add(lines, host, strings.Split(byHost[host], "\n"))
	}
	var out, hosts []string
	for _, line := range lines {
		if !slices.Equal(line.hosts, hosts) {
			hosts = line.hosts
			out = append(out, writeMark(all, hosts))
		}
		out = append(out, line.text)
	}
	return strings.Join(out, "\n"), nil
}

// add shares as many of a host's lines as it can with those that are there, and inserts the rest.
func add(lines []line, host string, own []string) []line {
	// shared[i][j] is the length of the longest common subsequence of lines[i:] and own[j:].
	shared := make([][]int, len(lines)+1)
	for i := range shared {
		shared[i] = make([]int, len(own)+1)
	}
	for i := range slices.Backward(lines) {
		for j := range slices.Backward(own) {
			shared[i][j] = max(shared[i+1][j], shared[i][j+1])
			if lines[i].text == own[j] {
				shared[i][j] = shared[i+1][j+1] + 1
			}
		}
	}
	var merged []line
	for i, j := 0, 0; i < len(lines) || j < len(own); {
		switch {
		case i < len(lines) && j < len(own) && lines[i].text == own[j]:
			merged = append(merged, line{own[j], append(lines[i].hosts, host)})
			i, j = i+1, j+1
		case i < len(lines) && shared[i+1][j] == shared[i][j]:
			merged = append(merged, lines[i])
			i++
		default:
			merged = append(merged, line{own[j], []string{host}})
			j++
		}
	}
	return merged
}

// split undoes merge.
func split(all []string, text string) (map[string]string, error) {
	if !strings.HasPrefix(text, mark) {
		return nil, fmt.Errorf("the first line is not a mark, such as %q", markAll)
	}
	lines := map[string][]string{}
	var hosts []string
	for line := range strings.SplitSeq(text, "\n") {
		if strings.HasPrefix(line, mark) {
			var err error
			if hosts, err = readMark(all, line); err != nil {
				return nil, err
			}
			continue
		}
		for _, host := range hosts {
			lines[host] = append(lines[host], line)
		}
	}
	byHost := map[string]string{}
	for host, own := range lines {
		byHost[host] = strings.Join(own, "\n")
	}
	return byHost, nil
}

func writeMark(all, hosts []string) string {
	switch others := without(all, hosts); {
	case len(others) == 0:
		return markAll
	case len(others) < len(hosts):
		return markAllBut + strings.Join(others, " ")
	default:
		return markOnly + strings.Join(hosts, " ")
	}
}

func readMark(all []string, line string) ([]string, error) {
	if line == markAll {
		return all, nil
	}
	list, allBut := strings.CutPrefix(line, markAllBut)
	if !allBut {
		var only bool
		if list, only = strings.CutPrefix(line, markOnly); !only {
			return nil, fmt.Errorf("%q is not a mark", line)
		}
	}
	named := strings.Fields(list)
	if unknown := without(named, all); len(unknown) > 0 {
		return nil, fmt.Errorf("a mark names %s, which is not a host", unknown[0])
	}
	if allBut {
		return without(all, named), nil
	}
	return named, nil
}

func without(hosts, others []string) []string {
	return slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return slices.Contains(others, host) })
}
