package commands

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

var heldMark = regexp.MustCompile(`"reason":"(drain|leave)"`)

// unexplained returns what is left of departures, and has no reason to be. The caller holds the mutex.
func (r *referee) unexplained() []string {
	left := r.debts()
	if node := r.object(); node != nil {
		held := r.held && node.Spec.Unschedulable && len(marksOf(node)) > 0
		for _, mark := range marksOf(node) {
			held = held && heldMark.MatchString(mark)
		}
		if !held && (marked(node) || (node.Spec.Unschedulable && !r.foreign)) {
			left = append(left, fmt.Sprint("the cordon ", marksOf(node)))
		}
	}
	if purposes := r.lock().Data["slots"]; r.holdsSlot() && (!r.mayKeepSlot || !onlyForMaintenance(purposes, r.name)) {
		left = append(left, "the slot "+purposes)
	}
	if slices.Contains(r.line(), r.name) {
		left = append(left, "the place in line")
	}
	return left
}

// judgeRest waits for what a daemon must undo once the faults have stopped. It calls tend between its looks.
func (r *referee) judgeRest(tend func()) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	for start := time.Now(); ; {
		tend()
		left := r.unexplained()
		if len(left) == 0 {
			break
		}
		if time.Since(start) > r.patience/3 {
			r.breach(10, "this has outlived its reason: %s", strings.Join(left, ", "))
			break
		}
		r.mutex.Unlock()
		time.Sleep(100 * time.Millisecond)
		r.mutex.Lock()
	}
	if r.mustKeepSlot && !r.holdsSlot() {
		r.breach(10, "the slot for maintenance was given back before its reason had ended")
	}
}

func onlyForMaintenance(slots, node string) bool {
	var byNode map[string]struct{ Purposes []struct{ For string } }
	_ = json.Unmarshal([]byte(slots), &byNode) // A slot without a purpose is a reboot's.
	purposes := byNode[node].Purposes
	return len(purposes) > 0 && !slices.ContainsFunc(purposes, func(p struct{ For string }) bool { return p.For != "maintenance" })
}
