package kernelargs

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"slipway/internal/hardware/cpulist"
)

// Settings are what a command line leaves in effect, once repeats and spellings are resolved.
type Settings map[string]setting

type setting struct {
	value string
	text  string // The arguments that set it, as they were written.
}

// lists are the arguments whose comma-separated options add up over repeats. The map gives each option
// that undoes another, and that other.
var lists = map[string]map[string]string{
	"amd_iommu":          {"off": "on"},
	"intel_iommu":        {"off": "on", "sm_off": "sm_on"},
	"iommu":              {"nopt": "pt", "noforce": "force", "nomerge": "merge"},
	"modprobe.blacklist": nil,
	"pci":                {"realloc=off": "realloc", "realloc=on": "realloc"},
}

// Read resolves a command line for a machine whose last possible CPU is lastCPU.
func Read(line string, lastCPU int) Settings {
	settings := Settings{}
	arguments := Split(line)
	for _, argument := range arguments {
		name, value := argument.Name, argument.Value
		if undoes, isList := lists[name]; isList {
			for option := range strings.SplitSeq(value, ",") {
				subject, ok := undoes[option]
				if !ok {
					subject = option
				}
				settings[name+"="+subject] = setting{strings.TrimSuffix(option, "=on"), argument.Text}
			}
			continue
		}
		switch name {
		case "default_hugepagesz", "hugepagesz", "hugepages":
		case "console", "memmap", "acpi_osi", "video": // Each repeat adds one more.
			settings[name+"="+value] = setting{"", argument.Text}
		case "isolcpus":
			settings.readIsolation(argument, lastCPU)
		case "nohz_full":
			settings.isolate("nohz", value, argument.Text, lastCPU)
		case "rcu_nocbs", "irqaffinity":
			if cpus, err := cpulist.Parse(value, lastCPU); err == nil {
				value = cpus.String()
			}
			settings[name] = setting{value, argument.Text}
		default:
			settings[name] = setting{value, argument.Text}
		}
	}
	settings.readHugepages(arguments)
	return settings
}

// readIsolation reads isolcpus=[flag,...]list.
func (s Settings) readIsolation(argument Argument, lastCPU int) {
	words := strings.Split(argument.Value, ",")
	count := 0
	for count < len(words) && slices.Contains([]string{"nohz", "domain", "managed_irq"}, words[count]) {
		count++
	}
	flags := words[:count]
	if count == 0 {
		flags = []string{"domain"}
	}
	for _, flag := range flags {
		s.isolate(flag, strings.Join(words[count:], ","), argument.Text, lastCPU)
	}
}

// isolate keeps the first valid list for each kind of isolation.
func (s Settings) isolate(kind, list, text string, lastCPU int) {
	if cpus, err := cpulist.Parse(list, lastCPU); err != nil {
		s[text] = setting{"", text}
	} else {
		s.setOnce("isolcpus="+kind, cpus.String(), text)
	}
}

func (s Settings) setOnce(key, value, text string) {
	if _, ok := s[key]; !ok {
		s[key] = setting{value, text}
	}
}

// Lacks returns the wanted arguments, as they were written, that are not in effect.
func (s Settings) Lacks(wanted Settings) []string {
	var missing []string
	for key, want := range wanted {
		if have, ok := s[key]; !ok || have.value != want.value {
			missing = append(missing, want.text)
		}
	}
	slices.Sort(missing)
	return slices.Compact(missing)
}

// Value returns what is in effect for an ordinary argument.
func (s Settings) Value(name string) string { return s[name].value }

// String is the same for any two command lines that mean the same.
func (s Settings) String() string {
	var words []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		words = append(words, strconv.Quote(key)+strconv.Quote(s[key].value))
	}
	return strings.Join(words, " ")
}
