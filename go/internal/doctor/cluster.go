package doctor

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"slipway/internal/fleet/lock"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/state"
	"slipway/internal/sandbox/identity"
)

// expiryNotice is how long before a certificate that nothing renews expires it becomes a finding.
const expiryNotice = 30 * 24 * time.Hour

func (e *exam) checkCredential(ctx context.Context) {
	client, err := kube.Load(e.Kubeconfig, e.Node)
	if err != nil {
		e.fault("pass kubelet's kubeconfig with --kubeconfig, here and to the daemon", "%v", err)
		return
	}
	if certificate := client.Certificate(); certificate != nil {
		e.report.CredentialExpires = certificate.NotAfter
		left, lifetime := time.Until(certificate.NotAfter), certificate.NotAfter.Sub(certificate.NotBefore)
		const remedy = "issue a new one, or have kubelet renew its own with rotateCertificates"
		if when := certificate.NotAfter.Format(time.RFC3339); left <= 0 {
			e.fault(remedy, "the client certificate expired at %s", when)
			return
		} else if left < expiryNotice && (!e.kubeletConfig.RotateCertificates || left < lifetime/10) { // kubelet renews before that.
			e.warn(remedy, "the client certificate expires at %s", when)
		}
	}

	store := state.At(e.StateDir)
	seen, err := client.Lookup(ctx, e.Node)
	switch {
	case seen.Node == nil && store.HasLeft() && (err == nil || e.daemonArgs.flag("bundled") == "true"):
		e.warn("run 'slipway join' to bring it back", "this node has left the cluster")
		return
	case err != nil:
		e.fault("check --node, the kubeconfig and the network", "%v", err)
		return
	case seen.Node == nil:
		e.fault("check --node, or restart kubelet, which registers only when it starts", "the cluster has no Node %s", e.Node)
		return
	}
	e.client = client
	stored, err := store.Load()
	if finding := identity.Judge(stored.Node, e.Node, seen); err != nil || finding.Verdict == identity.Unknown {
		e.fault("start the daemon, which records the Node", "a deletion of the Node could not be proven: %v", cmp.Or(err, errors.New(finding.Reason)))
	}

	const ownRemedy = "use kubelet's own credential, with Node authorization on the API server"
	e.mustBeAllowed(ctx, ownRemedy, "cordon its Node", kube.Access{Verb: "patch", Resource: "nodes", Name: e.Node})
	e.mustBeAllowed(ctx, ownRemedy, "evict pods", kube.Access{Verb: "create", Resource: "pods", Subresource: "eviction"})
	policy := cmp.Or(e.daemonArgs.flag("delete"), e.Delete, strconv.FormatBool(e.daemon.Exists()))
	controlPlane := e.daemonArgs.flag("control-plane") == "true" || lifecycle.IsControlPlane(seen.Node)
	if always, _ := strconv.ParseBool(policy); !controlPlane && (always || (policy == "terminating" && cmp.Or(e.daemonArgs.flag("platform"), "none") != "none")) {
		e.mustBeAllowed(ctx, "apply Slipway's manifests/delete-node.yaml, or turn deleting off", "delete its Node", kube.Access{Verb: "delete", Resource: "nodes", Name: e.Node})
	}
	if e.daemonArgs.flag("lock-group") != "" {
		e.checkLock(ctx)
	}
}

func (e *exam) mustBeAllowed(ctx context.Context, remedy, what string, access kube.Access) {
	if allowed, err := e.client.May(ctx, access); err != nil {
		e.fault("check the API server", "it cannot be asked whether the credential may %s: %v", what, err)
	} else if !allowed {
		e.fault(remedy, "the credential may not %s", what)
	}
}

func (e *exam) checkLock(ctx context.Context) {
	const remedy = "apply Slipway's manifests/reboot-lock.yaml"
	record, err := lock.Read(ctx, e.client)
	if err != nil {
		e.fault(remedy, "%v", err)
		return
	}
	e.mustBeAllowed(ctx, remedy, "change the fleet lock", kube.Access{Verb: "update", Resource: "configmaps", Namespace: lock.Namespace, Name: lock.Name})
	if holder := record.Holder(e.Node); holder != nil {
		e.warn("see 'slipway lock status', or run 'slipway lock release'", "this node holds a slot in the fleet lock, for %s", holder.Uses())
	}
}
