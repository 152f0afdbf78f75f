package write

import (
	"fmt"
	"log/slog"
	"regexp"
	"slices"

	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
)

var policyDenial = regexp.MustCompile(`ValidatingAdmissionPolicy '([^']+)' .*denied request`)

// denyingPolicy names the admission policy that an error comes from, if any.
func denyingPolicy(err error) string {
	if match := policyDenial.FindStringSubmatch(fmt.Sprint(err)); match != nil {
		return match[1]
	}
	return ""
}

// isDeniedInVain reports whether a policy has denied the dry run of an object that needs no change. A
// policy is asked even about an update that changes nothing.
func (w *Writer) isDeniedInVain(err error, t *trial) bool {
	policy := denyingPolicy(err)
	if policy == "" || !contains(t.live.Object, t.object.Object) {
		return false
	}
	cluster.Logf(slog.LevelWarn, w.Addon, "the policy %s denies any update of %s, which stays as it is, with all that its manifest has",
		policy, manifest.KeyOf(t.live))
	return true
}

// contains allows for the defaults that the server adds, and the empty values that it drops.
func contains(live, stated any) bool {
	switch stated := stated.(type) {
	case map[string]any:
		for name, value := range stated {
			if !contains(manifest.Field(live, name), value) {
				return false
			}
		}
		return true
	case []any:
		return slices.EqualFunc(manifest.List(live), stated, contains)
	}
	return fmt.Sprint(live) == fmt.Sprint(stated) || live == nil && (isEmpty(stated) || stated == false)
}
