package member

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func FuzzAnnotations(f *testing.F) {
	f.Add(`{"id": "a", "word": "reboot", "bootID": "b", "sent": "2026-05-04T02:00:07Z"}`)
	f.Add(`{"id": "a", "word": "reboot"} {}`)
	f.Add(`{"bootID": "b", "activity": "idle", "detail": "\u001b[2J", "fromALaterRelease": 1}`)
	f.Add("null")
	f.Fuzz(func(t *testing.T, text string) {
		m := Of(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{RequestAnnotation: text, StatusAnnotation: text}}})
		if m.Request != nil {
			assert.Contains(t, needs, m.Request.Word)
			assert.False(t, m.Request.Word.IsAllowedBy(nil))
		}
		if m.Status != nil {
			require.NotEmpty(t, m.Status.BootID)
			assert.NotContains(t, m.Status.Detail, "\x1b")
		}
	})
}
