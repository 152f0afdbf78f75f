// Package scenarios proves Slipway's behaviour on whole machines and clusters.
package scenarios

import (
	"testing"

	"slipway/tests/lab"
)

func TestMain(m *testing.M) { lab.Main(m.Run) }
