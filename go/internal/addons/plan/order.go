package plan

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// order links the add-ons to what they need, and sorts them by wave and then as the file has them.
func order(given []*spec.Addon) ([]*Addon, error) {
	var addons []*Addon
	var problems []error
	byName := map[string]*Addon{}
	for _, one := range given {
		if first := byName[one.Name]; first != nil {
			problems = append(problems, one.Errorf("the name %s is taken by the add-on at line %d: rename one", one.Name, first.Line))
			continue
		}
		byName[one.Name] = &Addon{Addon: one}
		addons = append(addons, byName[one.Name])
	}
	for _, addon := range addons {
		for _, need := range addon.Needs {
			if needed := byName[need.Text]; needed == nil {
				problems = append(problems, need.Errorf("%s needs the unknown add-on %q: %s",
					addon.Name, need.Text, source.Suggest(need.Text, slices.Sorted(maps.Keys(byName)))))
			} else if !slices.Contains(addon.After, needed) {
				addon.After = append(addon.After, needed)
			}
		}
	}
	for _, addon := range addons {
		if err := addon.rank(nil); err != nil {
			problems = append(problems, err)
			break
		}
	}
	slices.SortStableFunc(addons, func(a, b *Addon) int { return a.Wave - b.Wave })
	return addons, errors.Join(problems...)
}

// rank sets the wave and the ancestors of an add-on that the ones on the path wait for.
func (a *Addon) rank(path []string) error {
	if a.Wave > 0 {
		return nil
	}
	if start := slices.Index(path, a.Name); start >= 0 {
		return a.Errorf("the add-ons form a cycle, %s needs %s: remove one of these needs, or split an add-on in two",
			strings.Join(path[start:], " needs "), a.Name)
	}
	wave, ancestors := 0, map[*Addon]bool{}
	for _, needed := range a.After {
		if err := needed.rank(append(path, a.Name)); err != nil {
			return err
		}
		wave = max(wave, needed.Wave)
		if !ancestors[needed] {
			ancestors[needed] = true
			maps.Copy(ancestors, needed.ancestors)
		}
	}
	a.Wave, a.ancestors = wave+1, ancestors
	return nil
}

// Only takes all but the named add-ons out of the plan, or all but those and what they need.
func (p *Plan) Only(names []string, withNeeds bool) error {
	var known []string
	for _, addon := range p.Addons {
		known = append(known, addon.Name)
	}
	chosen := map[*Addon]bool{}
	for _, name := range names {
		index := slices.Index(known, name)
		if index < 0 {
			return fmt.Errorf("the file has no add-on %q: %s", name, source.Suggest(name, known))
		}
		if chosen[p.Addons[index]] = true; withNeeds {
			maps.Copy(chosen, p.Addons[index].ancestors)
		}
	}
	p.Addons = slices.DeleteFunc(slices.Clone(p.Addons), func(addon *Addon) bool { return !chosen[addon] })
	for _, addon := range p.Addons {
		// Two that are chosen keep their order, even if the one between them is not.
		if !withNeeds {
			addon.After = slices.DeleteFunc(slices.Clone(p.Addons), func(other *Addon) bool { return !addon.ancestors[other] })
		}
	}
	return nil
}
