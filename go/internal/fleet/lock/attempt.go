package lock

import (
	"encoding/json"
	"errors"
	"strings"
)

// attemptsKey is apart from the lock's own, for the same reason as the slots'.
const attemptsKey = "attempts"

// ErrAttempted means that an earlier boot was ended for the same reason, in vain.
var ErrAttempted = errors.New("the last reboot did not bring it")

// Attempt is a node's last unattended reboot. The lock keeps it until the node is past its reason, so that one which loses
// its own state at each boot does not reboot for ever.
type Attempt struct {
	// For identifies the system that it left, and the one that it was to bring.
	For    string `json:"for"`
	BootID string `json:"bootID"`
}

func (r *Record) readAttempts(text string) error {
	if text = strings.TrimSpace(text); text != "" {
		if err := json.Unmarshal([]byte(text), &r.Attempts); err != nil {
			return damaged(attemptsKey, err)
		}
	}
	return nil
}

func (r Record) writeAttempts(data map[string]string) error {
	text, err := json.Marshal(r.Attempts)
	if data[attemptsKey] = string(text); len(r.Attempts) == 0 {
		delete(data, attemptsKey)
	}
	return err
}

// repeats reports whether a claim would repeat an attempt that its node does not remember.
func (c Claim) repeats(r Record) bool {
	last := r.Attempts[c.Node]
	return c.Forgetful && c.Attempt != "" && last.For == c.Attempt && last.BootID != c.Purpose.BootID
}

func (c Claim) noteAttempt(r *Record) {
	if c.Attempt == "" {
		return
	}
	if r.Attempts == nil {
		r.Attempts = map[string]Attempt{}
	}
	r.Attempts[c.Node] = Attempt{For: c.Attempt, BootID: c.Purpose.BootID}
}
