package member

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// RequestAnnotation holds a Request as JSON.
	RequestAnnotation = "slipway/request"
	// RequestLife is how long a node has to take a request, and how long a reboot waits to begin unless it is sent again.
	RequestLife = time.Minute

	maxRequestSize = 1 << 10
)

// Word is what a request asks for.
type Word string

// The words.
const (
	Report   Word = "report"    // Publish the status afresh.
	Reboot   Word = "reboot"    // Reboot in turn, if the node is outdated.
	Reverted Word = "reverted"  // Stay on the system that a rollback went back to, as the one that is meant.
	Cordon   Word = "cordon"    // Take no more pods, since the whole cluster is going down.
	PowerOff Word = "power-off" // Stop the pods in place, and power off.
	Resume   Word = "resume"    // Go back to work without waiting for the other nodes.
)

// needs has the words, each with those of which a node's configuration must allow one.
var needs = map[Word][]Word{
	Report:   {Reboot, PowerOff},
	Reboot:   {Reboot},
	Reverted: {Reboot},
	Cordon:   {PowerOff},
	PowerOff: {PowerOff},
	Resume:   {PowerOff},
}

// ParseAccepted reads a word of a node's configuration.
func ParseAccepted(text string) (Word, error) {
	if word := Word(text); word == Reboot || word == PowerOff {
		return word, nil
	}
	return "", fmt.Errorf("%.40q is no request: use %s or %s", text, Reboot, PowerOff)
}

// IsAllowedBy reports whether a node that accepts some words takes this one.
func (w Word) IsAllowedBy(accepted []Word) bool {
	return slices.ContainsFunc(needs[w], func(needed Word) bool { return slices.Contains(accepted, needed) })
}

// Request is one word, for one boot.
type Request struct {
	ID     string `json:"id"`
	Word   Word   `json:"word"`
	BootID string `json:"bootID"`
	// Sent is by the API server's clock.
	Sent time.Time `json:"sent"`
}

var requestID = regexp.MustCompile(`^[a-z0-9-]{1,40}$`)

// RequestOf returns a Node's request, or nil if it has none.
func RequestOf(node *corev1.Node) (*Request, error) {
	text, has := node.Annotations[RequestAnnotation]
	if !has {
		return nil, nil
	}
	if len(text) > maxRequestSize {
		return nil, errors.New("it is larger than 1 KiB")
	}
	var request Request
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&request); {
	case err != nil || !json.Valid([]byte(text)):
		return nil, errors.New("it is not one JSON object with only id, word, bootID and sent")
	case !requestID.MatchString(request.ID):
		return nil, errors.New("its id is not 1 to 40 lower-case letters, digits and dashes")
	case needs[request.Word] == nil:
		return nil, fmt.Errorf("this release does not know the word %.40q", request.Word)
	}
	return &request, nil
}

// Encode returns the annotation's value.
func (r Request) Encode() string {
	text, _ := json.Marshal(r) // It has only plain fields.
	return string(text)
}
