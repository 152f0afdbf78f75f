package cleanup

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAHungTeardownGivesUpItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		turns, start := make(throttle, 1), time.Now()
		turns.enter(t.Context())()
		hung := turns.enter(t.Context())
		assert.Zero(t, time.Since(start))

		turns.enter(t.Context())
		assert.Equal(t, turnLimit, time.Since(start))
		hung()
		assert.Len(t, turns, 1, "it gave back another's turn")
	})
}
