package write

import (
	"slices"
	"strings"

	"slipway/internal/addons/manifest"
)

// listTidiers are for the lists whose items a server-side apply tells apart by a key. It refuses a key
// that is repeated, and adds an item with a blank one anew at every apply.
var listTidiers = map[string]func([]any) []any{
	"env":              withoutOverriddenVariables,
	"hostAliases":      withAliasesJoined,
	"imagePullSecrets": withEachNameOnce,
	"ports":            withoutBlankProtocols,
}

// tidyLists mends those lists, at any depth of a built-in kind's spec.
func tidyLists(value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			if list := manifest.List(child); len(list) > 0 && listTidiers[name] != nil {
				value[name] = listTidiers[name](list)
			}
			tidyLists(child)
		}
	case []any:
		for _, item := range value {
			tidyLists(item)
		}
	}
}

// withoutOverriddenVariables keeps the last of a container's variables of one name, which is the one that
// it gets. An earlier one that some value expands stays, and the API server names it.
func withoutOverriddenVariables(variables []any) (kept []any) {
	for i, variable := range variables {
		name := manifest.Text(variable, "name")
		next := slices.IndexFunc(variables[i+1:], func(later any) bool { return manifest.Text(later, "name") == name })
		expands := func(later any) bool { return strings.Contains(manifest.Text(later, "value"), "$("+name+")") }
		if next < 0 || slices.ContainsFunc(variables[i+1:i+2+next], expands) {
			kept = append(kept, variable)
		}
	}
	return kept
}

func withAliasesJoined(aliases []any) (kept []any) {
	byAddress := map[string]map[string]any{}
	for _, alias := range aliases {
		address := manifest.Text(alias, "ip")
		if first := byAddress[address]; first != nil {
			first["hostnames"] = slices.Concat(manifest.List(first, "hostnames"), manifest.List(alias, "hostnames"))
			continue
		}
		byAddress[address], _ = alias.(map[string]any)
		kept = append(kept, alias)
	}
	return kept
}

// withEachNameOnce leaves an item that is no map for the API server to name.
func withEachNameOnce(references []any) []any {
	kept, seen := []any{}, map[string]bool{}
	for _, reference := range references {
		fields, isMap := reference.(map[string]any)
		name := manifest.Text(fields, "name")
		isBlank := isMap && (len(fields) == 0 || len(fields) == 1 && hasBlank(fields, "name"))
		if !isBlank && (name == "" || !seen[name]) {
			kept, seen[name] = append(kept, reference), true
		}
	}
	return kept
}

func withoutBlankProtocols(ports []any) []any {
	for _, port := range ports {
		if fields, _ := port.(map[string]any); hasBlank(fields, "protocol") {
			delete(fields, "protocol")
		}
	}
	return ports
}

func hasBlank(fields map[string]any, name string) bool {
	value, found := fields[name]
	return found && isEmpty(value)
}
