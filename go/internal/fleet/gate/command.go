package gate

import (
	"context"
	"fmt"
)

// Command holds a reboot until one of the operator's commands passes.
type Command struct {
	Line string
	Run  func(ctx context.Context, line string) error
}

// Name implements Gate.
func (Command) Name() string { return "command" }

// Check implements Gate.
func (c Command) Check(ctx context.Context, _ *Fleet) error {
	if err := c.Run(ctx, c.Line); err != nil {
		return fmt.Errorf("%q fails: %w", c.Line, err)
	}
	return nil
}
