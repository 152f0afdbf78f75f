package simulation

import (
	"log/slog"
	"testing"
	"testing/synctest"
)

// Test runs a test in a world of its own, and fails it, with the world's story, for any breach of the rules.
func Test(t *testing.T, seed uint64, test func(*testing.T, *World)) {
	t.Helper()
	slog.SetDefault(slog.New(slog.DiscardHandler))
	synctest.Test(t, func(t *testing.T) {
		w := New(seed)
		defer w.Close()
		defer func() {
			for _, breach := range w.Breaches() {
				t.Error(breach)
			}
			if t.Failed() {
				t.Log("\n" + w.Story())
			}
		}()
		test(t, w)
	})
}
