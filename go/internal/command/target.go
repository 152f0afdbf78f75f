package command

import (
	"errors"
	"os"
	"strings"

	urfave "github.com/urfave/cli/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"slipway/internal/cli"
	"slipway/internal/host/boot"
	"slipway/internal/kube"
	"slipway/internal/lifecycle"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/lifecycle/notify"
	"slipway/internal/lifecycle/state"
)

// target is the node that a command is about.
type target struct {
	node    string
	bootID  string
	store   *state.Store
	connect func() (*kube.Client, error)
}

// onNode makes a command's action of a function that needs the target.
func onNode(action func(*urfave.Context, target) error) urfave.ActionFunc {
	return func(c *urfave.Context) error {
		if err := cli.ApplyDefaults(c); err != nil {
			return err
		}
		name := c.String("node")
		if name == "" {
			name, _ = os.Hostname()
		}
		if name = strings.ToLower(name); c.Value("node") != nil && len(validation.IsDNS1123Subdomain(name)) > 0 {
			return cli.Usagef("%q cannot be a Node's name: pass the one that 'kubectl get nodes' shows with --node", name)
		}
		bootID, err := boot.ID()
		if err != nil {
			return err
		}
		return action(c, target{name, bootID, state.At(c.String("state-dir")), kube.Lazy(c.String("kubeconfig"), name)})
	}
}

// client loads the kubeconfig, a fault in which is one of configuration.
func (t target) client() (*kube.Client, error) {
	client, err := t.connect()
	if err != nil {
		return nil, cli.Usagef("%w", err)
	}
	return client, nil
}

// find returns the Node. One that does not exist, or is another's, is a fault of configuration.
func (t target) find(c *urfave.Context) (*kube.Client, *corev1.Node, error) {
	client, err := t.client()
	if err != nil {
		return nil, nil, err
	}
	node, err := client.Node(c.Context)
	if errors.Is(err, kube.ErrNoNode) || kube.IsRefusal(err) {
		err = cli.Usagef("%w", err)
	}
	return client, node, err
}

// machine reads departureFlags. Close its Announcer.
func (t target) machine(c *urfave.Context) (*lifecycle.Machine, error) {
	rules, err := drainRules(c)
	if err != nil {
		return nil, err
	}
	if group := c.String("lock-group"); c.Int("lock-slots") < 1 || (group != "" && len(validation.IsValidLabelValue(group)) > 0) {
		return nil, cli.Usagef("the fleet lock takes a --lock-slots of at least 1, and a --lock-group of at most 63 letters, digits and dashes")
	}
	sinks, err := slackSinks(c, t.store)
	if err != nil {
		return nil, err
	}
	return &lifecycle.Machine{
		Node: t.node, BootID: t.bootID, Store: t.store, Connect: t.connect, Rules: rules,
		Announcer:   notify.New(append(sinks, notify.Events(t.connect))...),
		APIPatience: c.Duration("api-patience"), ControlPlane: c.Bool("control-plane"),
		LockGroup: c.String("lock-group"), LockSlots: c.Int("lock-slots"),
	}, nil
}

func drainRules(c *urfave.Context) (rules drain.Rules, err error) {
	for flag, selectors := range map[string]*[]drain.Selector{"evict-last": &rules.Last, "never-evict": &rules.Stay} {
		for _, text := range cli.List(c, flag) {
			selector, err := drain.ParseSelector(text)
			if err != nil {
				return rules, cli.Usagef("--%s: %w", flag, err)
			}
			*selectors = append(*selectors, selector)
		}
	}
	return rules, nil
}
