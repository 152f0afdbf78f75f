package state

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// now has more digits than a float64 keeps.
const now = 200*24*time.Hour + 1

// process is a Store as another process would have it.
func process(dir, node string, place Place) *Store {
	return &Store{At(dir), Scope{Node: node, Place: place, BootID: "this", Clock: func() time.Duration { return now }}}
}

func view(t *testing.T, store *Store) View {
	t.Helper()
	v, err := store.View()
	require.NoError(t, err)
	return v
}

func lasting(id string) Request {
	return Request{ID: id, Kind: "notice", Traits: Traits{Trigger: Notice, Lasting: true}, Deadline: now}
}

func TestWhatCouldNotBeWrittenNeitherHidesNorOverwritesOthersChanges(t *testing.T) {
	dir := t.TempDir()
	daemon, command := process(dir, "n1", Here), process(dir, "n1", Here)
	daemon.Medium.(*Disk).contended = true // So it does not wait long.
	lock := flock.New(filepath.Join(dir, "lock"))
	require.NoError(t, lock.Lock())
	require.ErrorIs(t, daemon.Add(lasting("unsaved")), ErrUnsaved)
	require.NoError(t, lock.Unlock())

	require.NoError(t, command.Add(lasting("saved")))
	assert.Len(t, view(t, daemon).Requests, 2)
	require.NoError(t, daemon.Tidy())
	assert.Len(t, view(t, command).Requests, 2)
	assert.Equal(t, now, view(t, command).Requests["unsaved"].Deadline)
}

func TestACommandsRequestEndsWithItsOwner(t *testing.T) {
	dir := t.TempDir()
	command, other := process(dir, "n1", Here), process(dir, "n1", Here)
	release := command.Own("owner", now)
	require.NoError(t, command.Add(Request{ID: "r", Kind: "reboot", Owner: "owner", Exclusive: true, Owes: []Debt{OwesSlot}}))
	assert.Equal(t, "r", view(t, other).Plan.Leader)

	command.Beat("owner", now-Stalled-time.Second)
	assert.Empty(t, view(t, other).Plan.Leader)
	assert.Empty(t, view(t, other).Debtors(OwesSlot))
	command.Beat("owner", now-Lease-time.Second)
	assert.Len(t, view(t, other).Debtors(OwesSlot), 1)

	command.Beat("owner", now)
	release()
	assert.Len(t, view(t, other).Debtors(OwesSlot), 1)
}

func TestEachNodeHasALifecycleOfItsOwnAndTheDaemonsComesFirst(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, process(dir, "n2", Unknown).Add(lasting("second")))
	require.NoError(t, process(dir, "n3", Unknown).Add(lasting("third")))
	require.NoError(t, process(dir, "n1", Here).Add(lasting("first")))
	for node, id := range map[string]string{"n1": "first", "n2": "second", "n3": "third"} {
		requests := view(t, process(dir, node, Unknown)).Standing()
		require.Len(t, requests, 1)
		assert.Equal(t, []string{id, node}, []string{requests[0].ID, requests[0].Node})
	}
	stored, err := At(dir).Load()
	require.NoError(t, err)
	assert.Equal(t, "n1", stored.DefaultNode())
}

func TestTheFirstReleasesDepartureBecomesARequest(t *testing.T) {
	for name, c := range map[string]struct {
		departure Departure
		standing  int
		owes      []Debt
	}{
		"a notice under way":    {Departure{Summary: Summary{Trigger: Notice}}, 1, nil},
		"a reboot that runs":    {Departure{Summary: Summary{Trigger: Reboot}, Seen: now}, 1, nil},
		"a reboot asked for":    {Departure{Summary: Summary{Trigger: Reboot}, Seen: now - time.Minute, Outcome: Clean}, 1, nil},
		"a reboot that is dead": {Departure{Summary: Summary{Trigger: Reboot}, Seen: now - time.Minute}, 0, []Debt{OwesCordon, OwesSlot}},
		"a leave that is dead":  {Departure{Summary: Summary{Trigger: Leave, Delete: true, ForGood: true}, Seen: now - time.Minute}, 0, nil},
		"a drain that is done":  {Departure{Summary: Summary{Trigger: Drain, Hold: true}, Seen: now, Outcome: Clean}, 0, nil},
		"one called off":        {Departure{Summary: Summary{Trigger: Shutdown}, Stayed: true}, 0, nil},
	} {
		dir := t.TempDir()
		c.departure.BootID, c.departure.Start = "this", time.Hour
		text, err := json.Marshal(State{Version: Version, Lifecycle: Lifecycle{Departure: &c.departure}})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(At(dir).Path(), text, 0o644))

		v := view(t, process(dir, "n1", Here))
		assert.Len(t, v.Standing(), c.standing, name)
		var owes []Debt
		for _, over := range v.Find(func(r *Request) bool { return r.Over }) {
			owes = append(owes, over.Owes...)
		}
		assert.Equal(t, c.owes, owes, name)
	}
}

func TestThePlanFollowsOnlyRequestsThatStand(t *testing.T) {
	request := func(id string, start, due time.Duration) *Request {
		return &Request{ID: id, Start: start, Deadline: due, Exclusive: true, Departure: 1, Traits: Traits{Forced: due != 0}}
	}
	drain, leave, shutdown, notice := request("drain", 1, 0), request("leave", 2, 0), request("shutdown", 3, 600), request("notice", 4, 30)
	leave.Delete = true
	all := []*Request{notice, shutdown, leave, drain}
	for _, next := range []*Request{notice, shutdown, drain, leave} {
		plan := PlanOf(all, func(*Request) bool { return true })
		assert.Equal(t, Plan{Leader: next.ID, Working: true, Departing: true, Deletes: true}, plan)
		next.Over = true
	}
	assert.Zero(t, PlanOf(all, func(*Request) bool { return true }))
}
