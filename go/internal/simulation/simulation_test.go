package simulation

import (
	"flag"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"slipway/internal/lifecycle/state"
)

var (
	seeds = flag.Uint64("seeds", 500, "how many seeds the faults get; the rolls get a fifth")
	first = flag.Uint64("first-seed", 0, "the seed that it begins with")
)

func TestAnyFaultsComeToRestWithTheRulesKept(t *testing.T) {
	for seed := *first; seed < *first+*seeds; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			Test(t, seed, func(_ *testing.T, w *World) { w.Play() })
		})
	}
}

func TestAnyRollComesToRestWithTheRulesKept(t *testing.T) {
	for seed := *first; seed < *first+*seeds/5; seed++ {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			Test(t, seed, func(_ *testing.T, w *World) { w.PlayFleet() })
		})
	}
}

// A credential that may not list Nodes leaves the gates blind.
func TestTheRefereeCatchesABreachOfRule12(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	caught := false
	for seed := uint64(0); seed < 1000 && !caught; seed++ {
		synctest.Test(t, func(*testing.T) {
			w := New(seed)
			defer w.Close()
			w.API.NoListing = true
			w.PlayFleet()
			caught = slices.ContainsFunc(w.Breaches(), func(breach string) bool { return strings.HasPrefix(breach, "rule 12: ") })
		})
	}
	assert.True(t, caught)
}

// Each plants a lifecycle that forgets one kind of thing that it has to undo.
func TestTheRefereeCatchesAPlantedBreachOfRule10(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	forget := func(debts ...state.Debt) func(*state.State) {
		return func(s *state.State) {
			for _, request := range s.Requests {
				request.Owes = slices.DeleteFunc(request.Owes, func(debt state.Debt) bool { return slices.Contains(debts, debt) })
			}
		}
	}
	for found, tamper := range map[string]func(*state.State){
		"has the slot":      forget(state.OwesSlot),
		"the line has":      forget(state.OwesPlace),
		"has lost its Node": forget(state.OwesNode),
		"has the hooks":     func(s *state.State) { s.Hooks = nil },
	} {
		caught := false
		for seed := uint64(0); seed < 1000 && !caught; seed++ {
			synctest.Test(t, func(*testing.T) {
				w := New(seed)
				defer w.Close()
				w.Tamper = tamper
				w.Play()
				caught = slices.ContainsFunc(w.Breaches(), func(breach string) bool {
					return strings.HasPrefix(breach, "rule 10: ") && strings.Contains(breach, found)
				})
			})
		}
		assert.True(t, caught, found)
	}
}
