package drain

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"slipway/internal/lifecycle/state"
)

// maxReturns is how often in a row a pod may be evicted and replaced here. An owner that does so once more places
// its pods by name, and would replace them for ever.
const maxReturns = 2

// vacancy is the place of an evicted pod, which its owner may fill on this node again.
type vacancy struct {
	// since is when the pod was told to go, by the API server's clock. No pod that was made earlier replaces it.
	since time.Time
	// returns counts the pod's own predecessors.
	returns int
}

// Reconsider returns the pods of a drain in which the Node was not cordoned throughout, for one that continues
// it. Pods that came meanwhile show nothing about their owners.
func Reconsider(pods []state.Pod) []state.Pod {
	pods = slices.Clone(pods)
	for i := range pods {
		if pods[i].Returns {
			pods[i].Stays, pods[i].Returns = "", false
		}
	}
	return pods
}

// vacate notes, once, that a pod which we asked for is going or gone.
func (d *drain) vacate(p *pod) {
	if p.vacated || p.Asked == 0 || p.owner == "" {
		return
	}
	p.vacated = true
	since := p.object.CreationTimestamp.Time
	if end, grace := p.object.DeletionTimestamp, p.object.DeletionGracePeriodSeconds; end != nil && grace != nil {
		since = end.Add(-time.Duration(*grace) * time.Second)
	}
	d.vacancies[p.owner] = append(d.vacancies[p.owner], vacancy{since, p.returns})
}

// whyItReturns says why a pod that has come in mid-drain would only come back if it were evicted, if it would. One
// that was made before the cordon, and only bound after it, would not.
func (d *drain) whyItReturns(p *pod) string {
	owner, created := metav1.GetControllerOfNoCopy(p.object), p.object.CreationTimestamp.Time
	if owner == nil {
		return ""
	}
	vacancies := d.vacancies[owner.UID]
	if i := slices.IndexFunc(vacancies, func(v vacancy) bool { return !created.Before(v.since) }); i >= 0 {
		p.returns = vacancies[i].returns + 1
		d.vacancies[owner.UID] = slices.Delete(vacancies, i, i+1)
	}
	switch {
	case toleratesCordon(p.object) && !created.Before(d.listedAt):
		return "it arrived after the cordon, which it tolerates"
	case p.returns > maxReturns:
		return owner.Kind + " " + owner.Name + " keeps placing pods here in spite of the cordon"
	}
	return ""
}

func toleratesCordon(pod *corev1.Pod) bool {
	for _, toleration := range pod.Spec.Tolerations {
		if (toleration.Key == "" || toleration.Key == corev1.TaintNodeUnschedulable) && toleration.Value == "" &&
			(toleration.Effect == "" || toleration.Effect == corev1.TaintEffectNoSchedule) {
			return true
		}
	}
	return false
}
