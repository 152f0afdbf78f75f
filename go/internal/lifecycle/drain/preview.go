package drain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// Outlook is what a drain would do with each pod, in their order, and what would go wrong.
type Outlook struct {
	Pods []Prospect `json:"pods"`
	// Warnings are about the node as a whole.
	Warnings []Warning `json:"warnings,omitempty"`
}

// Prospect is what a drain would do with one pod.
type Prospect struct {
	state.Pod
	// Details are what else happens to it, and Warnings what the operator may want to change.
	Details  []string  `json:"details,omitempty"`
	Warnings []Warning `json:"warnings,omitempty"`
	tier     Tier
}

// Warning is a problem and its remedy. A pod's problem reads on from the pod's name.
type Warning struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
}

// Preview works out the outlook of a drain, and of a shutdown that has some time. It changes nothing.
func Preview(ctx context.Context, client kube.Cluster, rules Rules, work Work, timeout time.Duration) (Outlook, error) {
	survey, err := Ask(ctx, client, rules.ForGood())
	if err != nil {
		return Outlook{}, err
	}
	p := preview{survey, client, rules, work, timeout, CompanyOf(ctx, client)}
	outlook := Outlook{Pods: []Prospect{}}
	var evicts bool
	for i := range survey.Pods {
		pod := &survey.Pods[i]
		outlook.Pods = append(outlook.Pods, p.prospect(ctx, pod))
		evicts = evicts || (survey.goes(pod) && !finished(pod) && !rules.Describe(pod).InPlace)
	}
	slices.SortFunc(outlook.Pods, func(a, b Prospect) int { return cmp.Or(cmp.Compare(a.tier, b.tier), cmp.Compare(a.Name, b.Name)) })
	if p.company == Alone && evicts {
		outlook.Warnings = append(outlook.Warnings, Warning{"no other node takes pods, so evicted ones have nowhere to go", InPlaceRemedy})
	}
	return outlook, context.Cause(ctx)
}

type preview struct {
	*Survey
	client kube.Cluster
	// returning are the rules of a machine that will come back.
	returning Rules
	work      Work
	timeout   time.Duration
	company   Company
}

func (v preview) prospect(ctx context.Context, pod *corev1.Pod) Prospect {
	p := Prospect{Pod: v.rules.Describe(pod), tier: v.rules.Tier(pod)}
	p.Blocker, p.InPlace = v.refusals[pod.UID].reason, v.returning.Describe(pod).InPlace
	warn := func(remedy, format string, args ...any) {
		p.Warnings = append(p.Warnings, Warning{fmt.Sprintf(format, args...), remedy})
	}
	switch user := v.stayingUser(); {
	case p.Stays != "":
	case !over(pod) && v.rules.isStuck(pod, v.time):
		p.Stays, p.Stuck = stuckReason(pod, v.rules), true
		warn(ErrStuck.Error(), "is stuck terminating, which fails a drain but holds up no reboot")
	case p.tier == Storage && user != "":
		p.Stays = servesReason(user)
	case p.tier == Storage:
		p.Details = append(p.Details, afterVolumes)
	case usesStorage(pod):
		p.Details = append(p.Details, "its volumes are waited for until they are detached")
	}
	if p.InPlace {
		p.Details = append(p.Details, "a reboot stops it in place instead")
	}
	if p.Stays != "" || p.InPlace {
		p.Details = append(p.Details, stopDetails(pod)...)
	}
	if p.Blocker != "" && !p.InPlace {
		warn(v.remedy(ctx, pod), "would hold up a drain now: %s", p.Blocker)
	}
	if grace := graceOf(pod); grace > v.timeout/2 && !finished(pod) && pod.DeletionTimestamp == nil {
		warn("raise the drain's timeout to twice that, or shorten its terminationGracePeriodSeconds",
			"has a grace period of %s, but a shutdown gives it at most %s, and half of that if it has had to wait", grace, v.timeout)
	}
	if why := v.work.why(pod, v.time); why != "" {
		warn("let it finish, or reboot with --ignore-work", "postpones a reboot for up to %s, since %s", Days(v.work.Limit), why)
	}
	if p.Stays != "" {
		p.tier = Storage + 1
	}
	return p
}

func (v preview) stayingUser() string {
	for i := range v.Pods {
		if pod := &v.Pods[i]; !v.goes(pod) && v.rules.Tier(pod) != Storage && usesStorage(pod) {
			return nameOf(pod)
		}
	}
	return ""
}

func (v preview) remedy(ctx context.Context, pod *corev1.Pod) string {
	remedy := "add a replica, or relax the budget, unless its operator moves it upon a cordon"
	switch {
	case v.refusals[pod.UID].budget == "":
		remedy = "see to what refuses it, unless that moves the pod upon a real eviction"
	case v.rules.Tier(pod) == Storage:
		remedy = "none, if its budget opens once the node's volumes are detached; else give its data another replica"
	}
	if advice := inPlaceAdvice(ctx, v.client, v.company, pod); advice != "" {
		remedy += "; " + advice
	}
	return remedy + "; a shutdown would delete the pod near the deadline"
}

// stopDetails tells of a pod that is stopped at the end of a shutdown.
func stopDetails(pod *corev1.Pod) (details []string) {
	hasHook := func(c corev1.Container) bool { return c.Lifecycle != nil && c.Lifecycle.PreStop != nil }
	if slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), hasHook) {
		details = append(details, "its preStop hooks run at the end of a shutdown")
	}
	if len(kube.Sidecars(pod)) > 0 {
		details = append(details, "its sidecars stop last")
	}
	return details
}

// Days writes a long time for people.
func Days(span time.Duration) string {
	const day = 24 * time.Hour
	if span < 2*day {
		return span.Round(time.Second).String()
	}
	return fmt.Sprintf("%.3g days", span.Round(day/10).Hours()/24)
}
