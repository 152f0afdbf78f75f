package state

import (
	"maps"
	"slices"
	"time"
)

// maxAnnounced bounds the state file, since whoever may patch the Node can announce a request.
const maxAnnounced = 64

// Announce stores other machines' requests, each with the time at which it is surely over.
func (s *Store) Announce(ends map[string]time.Time) error {
	return s.change(func(v View) {
		all := map[string]time.Time{}
		maps.Copy(all, v.Announced)
		maps.Copy(all, ends)
		soonestFirst := slices.SortedFunc(maps.Keys(all), func(a, b string) int { return all[a].Compare(all[b]) })
		for _, id := range soonestFirst[min(len(soonestFirst), maxAnnounced):] {
			delete(all, id)
		}
		v.Announced = all
	})
}

// ForgetAnnounced is for those that have left nothing.
func (s *Store) ForgetAnnounced(ids []string) error {
	return s.change(func(v View) {
		maps.DeleteFunc(v.Announced, func(id string, _ time.Time) bool { return slices.Contains(ids, id) })
	})
}
