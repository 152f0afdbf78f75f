package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"slipway/internal/addons/source"
	"slipway/internal/addons/spec"
)

// DefaultTimeout is the deadline of a run for which none is given, beyond the timeouts that the add-ons state.
const DefaultTimeout = 15 * time.Minute

// chain is a row of timeouts that may be used up one after the other.
type chain struct {
	total time.Duration
	parts []string
	end   source.Position
}

func (c chain) then(name string, timeout spec.Timeout) chain {
	if timeout.Duration == 0 {
		return c
	}
	part := fmt.Sprintf("%s for %s", timeout.Duration, name)
	return chain{c.total + timeout.Duration, append(slices.Clone(c.parts), part), timeout.Position}
}

func (c chain) mustFit(limit time.Duration, name string) error {
	if c.total <= limit {
		return nil
	}
	return c.end.Errorf("%s of %s cannot hold the timeout of %s: raise it to at least %s, or shorten or remove the inner timeout",
		name, limit, strings.Join(c.parts, " and then "), c.total)
}

// inside returns a chain with the timeouts inside the add-on added. Its conditions are awaited side by side.
func (a *Addon) inside(c chain) chain {
	if a.Chart != nil {
		c = c.then("the chart of "+a.Name, a.Chart.Timeout)
	}
	if len(a.Ready) > 0 {
		longest := slices.MaxFunc(a.Ready, func(x, y *spec.Condition) int { return cmp.Compare(x.Timeout.Duration, y.Timeout.Duration) })
		c = c.then(longest.Kind+" "+longest.Name, longest.Timeout)
	}
	return c
}

// setTimeout settles the run's deadline, and checks that every timeout can be used in full.
func (p *Plan) setTimeout(inFile, inFlag time.Duration) error {
	var problems []error
	var longest chain
	chains := map[*Addon]chain{}
	for _, addon := range p.Addons {
		var before chain
		for _, needed := range addon.After {
			if chains[needed].total > before.total {
				before = chains[needed]
			}
		}
		chains[addon] = addon.inside(before)
		if addon.Timeout.Duration > 0 {
			chains[addon] = before.then(addon.Name, addon.Timeout)
			problems = append(problems, addon.inside(chain{}).mustFit(addon.Timeout.Duration, addon.Name+"'s timeout"))
		}
		if chains[addon].total > longest.total {
			longest = chains[addon]
		}
	}
	p.Timeout = cmp.Or(inFlag, inFile, DefaultTimeout+longest.total)
	return errors.Join(append(problems, longest.mustFit(p.Timeout, "the run's deadline"))...)
}
