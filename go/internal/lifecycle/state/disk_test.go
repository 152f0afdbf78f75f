package state

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// testdata/v1.json is what the first release stores. Every later one must read all of it.
func TestFormat1OpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	state, err := Parse(stored)
	require.NoError(t, err)
	again, err := json.Marshal(state)
	require.NoError(t, err)
	require.JSONEq(t, string(stored), string(again))
}

func TestAnOversizedFileIsRefusedUnread(t *testing.T) {
	store := At(t.TempDir())
	require.NoError(t, os.Symlink("/dev/zero", store.Path()))
	_, err := store.Load()
	require.ErrorContains(t, err, "larger than 16 MiB")
}

func FuzzParse(f *testing.F) {
	stored, err := os.ReadFile("testdata/v1.json")
	require.NoError(f, err)
	f.Add(stored)
	f.Add([]byte(`{"version": 1, "departure": {"steps": []}}`))
	f.Add([]byte(`{"version": 1, "nodeName": "worker-1", "requests": {"a": {"id": "a", "kind": "drain", "departure": 1}, "b": null}, "others": {"c": null}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		state, err := Parse(data)
		if err != nil {
			return
		}
		if d := state.Departure; d != nil {
			d.enter(Evicting, 1)
			require.Equal(t, Evicting, d.Phase())
		}
		(&Store{new(Memory), Scope{Node: "worker-1", BootID: "89ab", Clock: func() time.Duration { return time.Hour }}}).view(&state).summarise()
		written, err := json.Marshal(state)
		if err == nil { // A time can be read that cannot be written.
			_, err = Parse(written)
			require.NoError(t, err)
		}
	})
}
