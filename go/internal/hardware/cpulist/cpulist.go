// Package cpulist reads CPU lists as the kernel does. kubelet's own parser knows only plain ranges, and
// puts no bound on them.
package cpulist

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// Highest is the highest CPU number that a kernel can be built for.
const Highest = 8191

var region = regexp.MustCompile(`^(?:(\d+|N)|(\d+|N)-(\d+|N)(?::(\d+|N)/(\d+|N))?)$`)

// Parse reads a list such as "0,4-7", "0-15:2/4" (the first two of every four) or "all". last is the
// machine's last possible CPU, which "N" stands for.
func Parse(list string, last int) (cpuset.CPUSet, error) {
	var chosen [Highest + 1]bool
	last = min(last, Highest)
	for _, text := range strings.FieldsFunc(list, func(r rune) bool { return strings.ContainsRune(", \t\r\n", r) }) {
		expanded := text
		if len(text) >= 3 && strings.EqualFold(text[:3], "all") {
			expanded = "0-N" + text[3:]
		}
		match := region.FindStringSubmatch(expanded)
		if match == nil {
			return cpuset.New(), fmt.Errorf("%q is neither a CPU nor a range of them", text)
		}
		number := func(digits string, absent int) int {
			switch digits {
			case "":
				return absent
			case "N":
				return last
			}
			value, _ := strconv.ParseInt(digits, 10, 32) // Too large a number becomes the largest.
			return int(value)
		}
		first := number(match[1]+match[2], 0)
		end, used, group := number(match[3], first), number(match[4], 1), number(match[5], 1)
		switch {
		case first > end:
			return cpuset.New(), fmt.Errorf("the range %q runs backwards", text)
		case end > last:
			return cpuset.New(), fmt.Errorf("%q goes past the last CPU, %d", text, last)
		case group == 0 || used > group:
			return cpuset.New(), fmt.Errorf("%q takes more of each group than the group has", text)
		}
		for cpu := first; cpu <= end; cpu++ {
			chosen[cpu] = chosen[cpu] || (cpu-first)%group < used
		}
	}
	var cpus []int
	for cpu := 0; cpu <= last; cpu++ {
		if chosen[cpu] {
			cpus = append(cpus, cpu)
		}
	}
	return cpuset.New(cpus...), nil
}
