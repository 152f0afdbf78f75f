package source

import (
	"fmt"
	"strings"

	"github.com/xrash/smetrics"
)

// Suggest returns the remedy for a word that is not among the known ones.
func Suggest(word string, known []string) string {
	const maxEdits, maxLength = 2, 100
	best, least := "", maxEdits+1
	for _, candidate := range known {
		if len(word) > maxLength {
			break
		}
		if edits := smetrics.WagnerFischer(strings.ToLower(word), strings.ToLower(candidate), 1, 1, 1); edits < least {
			best, least = candidate, edits
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(known, ", ")
}
