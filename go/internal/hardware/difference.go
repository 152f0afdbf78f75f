package hardware

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Kind says what can be done about a difference.
type Kind string

// The kinds of difference.
const (
	Change  Kind = "change"  // `slipway prepare` puts it right.
	Pending Kind = "pending" // It waits for the operator's next reboot, and kubelet does not.
	Missing Kind = "missing" // A required kernel argument, or what depends on one.
	Refused Kind = "refused" // Changing it now would do harm, or cannot work.
	Invalid Kind = "invalid" // The declaration does not fit this machine.
)

// Difference is one way in which the machine is not as declared.
type Difference struct {
	Kind    Kind   `json:"kind"`
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`

	// action says what apply does. Only a Change has them.
	action string
	apply  func(context.Context) error
}

func (d Difference) String() string { return d.Problem + ": " + d.Remedy }

type differences []Difference

func (list *differences) add(kind Kind, remedy, problem string, args ...any) {
	*list = append(*list, Difference{Kind: kind, Problem: fmt.Sprintf(problem, args...), Remedy: remedy})
}

func (list *differences) change(problem, action string, apply func(context.Context) error) {
	*list = append(*list, Difference{Kind: Change, Problem: problem, Remedy: "run `slipway prepare`", action: action, apply: apply})
}

func (list differences) of(kinds ...Kind) differences {
	return slices.DeleteFunc(slices.Clone(list), func(d Difference) bool { return !slices.Contains(kinds, d.Kind) })
}

// err returns the differences as one error, or nil if there are none.
func (list differences) err() error {
	var problems []error
	for _, difference := range list {
		problems = append(problems, errors.New(difference.String()))
	}
	return errors.Join(problems...)
}
