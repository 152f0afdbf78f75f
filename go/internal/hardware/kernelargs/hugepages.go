package kernelargs

import (
	"slices"
	"strconv"
	"strings"
)

// usualSize is the default hugepage size on x86-64, and on arm64 with 4 KiB pages.
const usualSize = "2M"

// readHugepages pairs each count with the size before it. A count before any size is for the default
// size. The kernel keeps the first of whatever is given twice.
func (s Settings) readHugepages(arguments []Argument) {
	size := usualSize
	if i := slices.IndexFunc(arguments, func(a Argument) bool { return a.Name == "default_hugepagesz" }); i >= 0 {
		size = arguments[i].Value
		s["default_hugepagesz"] = setting{bytesOf(size), arguments[i].Text}
	}
	named := map[string]bool{}
	ignored, prefix := false, ""
	for _, argument := range arguments {
		switch argument.Name {
		case "default_hugepagesz", "hugepagesz":
			size, prefix = argument.Value, argument.Text+" "
			if argument.Name == "hugepagesz" {
				ignored = named[bytesOf(size)]
				named[bytesOf(size)] = true
				s.setOnce("hugepagesz="+bytesOf(size), "", argument.Text)
			} else {
				ignored = s["default_hugepagesz"].value != bytesOf(size)
			}
		case "hugepages":
			if !ignored {
				counts := strings.Split(argument.Value, ",") // "0:4,1:2" is per NUMA node.
				slices.Sort(counts)
				s.setOnce("hugepages="+bytesOf(size), strings.Join(counts, ","), prefix+argument.Text)
			}
		}
	}
	// A size that has a count is reported with it.
	for key, count := range s {
		if bytes, ok := strings.CutPrefix(key, "hugepages="); ok {
			s["hugepagesz="+bytes] = setting{"", count.text}
		}
	}
}

// bytesOf spells a size such as "1G", "1024M" or "2048kB" in bytes. Anything else stays as it is.
func bytesOf(size string) string {
	digits, shift := size, 0
	if i := strings.IndexAny(size, "KMGTkmgt"); i >= 0 {
		digits, shift = size[:i], 10*(1+strings.Index("KMGT", strings.ToUpper(size[i:i+1])))
	}
	number, err := strconv.ParseUint(digits, 0, 63-shift)
	if err != nil {
		return size
	}
	return strconv.FormatUint(number<<shift, 10)
}
