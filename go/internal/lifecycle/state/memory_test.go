package state

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCopiesOfAStateForgetRequestsApart(t *testing.T) {
	stored := Lifecycle{Forgotten: append(make([]string, 0, 2), "earlier")}
	reboot := func(id string) *Request {
		return &Request{ID: id, Traits: Traits{Trigger: Reboot}, Owner: "command", Departure: now}
	}
	first, second := stored.clone(), stored.clone()
	first.forget(reboot("first"))
	second.forget(reboot("second"))
	assert.Equal(t, []string{"earlier", "first"}, first.Forgotten)
	assert.Equal(t, []string{"earlier", "second"}, second.Forgotten)
}
