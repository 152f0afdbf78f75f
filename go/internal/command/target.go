package command

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/host/logonce"
	"slipway/internal/host/retry"
	"slipway/internal/kube"
	"slipway/internal/lifecycle/state"
)

// target is the node that a command is about.
type target struct {
	node string
	// ownCredential says that the name is that of the credential which this machine's settings give.
	ownCredential bool

	boot     boot.Boot
	settings *cli.Settings
	level    strictness
	disk     *state.Disk
	store    *state.Store
	client   *kube.Client
}

// onNode makes a command's action of a function that needs the target.
func onNode(level strictness, action func(*urfave.Context, target) error) urfave.ActionFunc {
	return func(c *urfave.Context) (err error) {
		t := target{level: level}
		if t.settings, err = applySettings(c, level); err != nil {
			return err
		}
		t.node = strings.ToLower(cmp.Or(c.String("node"), hostname()))
		if err := checkNodeName(t.node); err != nil {
			return cli.Usagef("%w", err)
		}
		t.connect(c)
		if t.boot, err = boot.Current(c.Context); err != nil {
			return err
		}
		t.disk = state.At(c.String("state-dir"))
		t.store = &state.Store{Medium: t.disk, Scope: state.Scope{Node: t.node, BootID: t.boot.ID(), Clock: boot.Uptime}}
		return action(c, t)
	}
}

// connect makes the client. kubelet's credential works for one Node only, so its name takes the place of one that
// was guessed or configured. A name that an operator has typed stays, since that may mean another machine.
func (t *target) connect(c *urfave.Context) {
	t.client = kube.New(cmp.Or(c.String("kubeconfig"), kube.UsualKubeconfig()), t.node)
	if t.client.PluginRunner = pluginRunner(); t.isTyped(c) {
		return
	}
	if name := t.client.CredentialNode(); name != "" && name != t.node {
		slog.Debug(fmt.Sprintf("Acting for Node %s, whose credential this is, and not for %s", name, t.node))
		t.node, t.ownCredential = name, t.settings.Applied("kubeconfig") || !c.IsSet("kubeconfig")
		t.client.SetNodeName(name)
	}
}

// isTyped reports whether the Node's name is an operator's own word for this run, and may mean another machine.
func (t target) isTyped(c *urfave.Context) bool {
	ofAUnit := c.Command.Name == "scuttle" || (t.level == lenient && cli.UnderSystemd())
	name := strings.ToLower(c.String("node"))
	return name != "" && name != hostname() && !ofAUnit && !t.settings.Applied("node")
}

// onState is onNode for a command that needs only the state file. Without --node, that says which Node is meant.
func onState(action func(*urfave.Context, *state.Store) error) urfave.ActionFunc {
	return onNode(usual, func(c *urfave.Context, t target) error {
		stored, err := t.disk.Load()
		if err != nil {
			return err
		}
		if !c.IsSet("node") {
			t.store.Node = cmp.Or(stored.DefaultNode(), t.node)
		} else if !t.isTyped(c) && stored.Node != nil { // The daemon may have had the name from the credential.
			t.store.Node = stored.Node.Name
		}
		return action(c, t.store)
	})
}

func hostname() string {
	name, _ := os.Hostname() // An empty one finds no Node.
	return strings.ToLower(name)
}

// tolerate turns a fault of some flags into a warning, if the command must run whatever the machine's file says.
func (t target) tolerate(fault error, flags ...string) error {
	if fault == nil {
		return nil
	}
	if t.level == lenient && t.settings.Applied(flags...) {
		slog.Warn("Going on without a setting of " + t.settings.Path + ": " + fault.Error())
		return nil
	}
	return cli.Usagef("%w", fault)
}

// lostSetting reports whether the machine's file may have meant to set a flag that is not set. What cannot be
// undone is then left alone.
func (t target) lostSetting(c *urfave.Context, flag string) bool {
	return !c.IsSet(flag) && slices.ContainsFunc(t.settings.Faults, func(f cli.Fault) bool { return f.Lost && (f.Key == "" || f.Key == flag) })
}

// checkKubeconfig reads the kubeconfig, a fault in which is one of configuration.
func (t target) checkKubeconfig() error {
	if err := t.client.Check(); err != nil {
		return cli.Usagef("%w", err)
	}
	return nil
}

// find returns the Node, and works out whether it is this machine's. One that does not exist, or is another's, is a
// fault of configuration. An API server that is starting, overloaded or silent is waited for.
func (t target) find(c *urfave.Context) (node *corev1.Node, err error) {
	if err := t.checkKubeconfig(); err != nil {
		return nil, err
	}
	patience := cmp.Or(c.Duration("api-patience"), defaultAPIPatience)
	ctx, cancel := context.WithTimeout(c.Context, min(patience, cmp.Or(c.Duration("timeout"), patience)))
	defer cancel()
	var log logonce.Logger
	var refused bool
	patient := t.level == strict && !c.Bool("dry-run")
	err = retry.Do(ctx, retry.Backoff(100*time.Millisecond, 2*time.Second), func(ctx context.Context) error {
		err := kube.Confirm(ctx, t.client, func() (err error) {
			node, err = kube.Node(ctx, t.client)
			return err
		})
		passing := errors.As(err, new(*apierrors.StatusError)) || errors.Is(err, context.DeadlineExceeded) || (patient && isCutOff(err))
		if refused = retry.IsPermanent(err) || apierrors.IsUnauthorized(err); refused || !passing {
			return retry.Permanent(err)
		}
		if isCutOff(err) {
			log.Info("Waiting for the API server, which cannot be reached")
		} else {
			log.Info("Waiting for the API server, which is not ready")
		}
		return err
	})
	t.locate(node)
	if refused || errors.Is(err, kube.ErrNoNode) {
		err = cli.Usagef("%w", err)
	}
	return node, err
}

// isCutOff reports whether a request got no answer, as from an API server or a balancer that restarts. A certificate
// that cannot be verified will not pass.
func isCutOff(err error) bool {
	return errors.As(err, new(*url.Error)) && !errors.As(err, new(*tls.CertificateVerificationError))
}

// locate decides whether the Node, which may be nil, is this machine's.
func (t target) locate(node *corev1.Node) {
	var ours []string
	if stored, _ := t.disk.Load(); stored.Node != nil { // Whatever needs the state reports one that cannot be read.
		ours = append(ours, stored.Node.Name)
	}
	for _, name := range t.settings.Values["node"] {
		ours = append(ours, strings.ToLower(cmp.Or(name, hostname())))
	}
	switch {
	case t.ownCredential || slices.Contains(ours, t.node):
		t.store.Place = state.Here
	case len(ours) > 0:
		t.store.Place = state.Elsewhere
	case node != nil && node.Status.NodeInfo.BootID != "" && !t.seemsOurs(node):
		t.store.Place = state.Elsewhere
	}
}

// seemsOurs is for a machine that has no record of its Node.
func (t target) seemsOurs(node *corev1.Node) bool {
	return node.Status.NodeInfo.BootID == t.boot.Kernel || node.Name == hostname()
}

// requireHere refuses what would be done to this machine, for another's Node.
func (t target) requireHere(what string) error {
	if t.store.Place == state.Elsewhere {
		return cli.Usagef("Node %s is not this machine's, and %s: run this on that machine, or if it is this one, run 'slipway node record' first", t.node, what)
	}
	return nil
}
