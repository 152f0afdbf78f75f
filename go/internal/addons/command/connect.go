package command

import (
	"context"
	"fmt"
	"time"

	urfave "github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"slipway/internal/addons/chart"
	"slipway/internal/addons/cluster"
	"slipway/internal/addons/manifest"
	"slipway/internal/addons/plan"
	"slipway/internal/addons/release"
	"slipway/internal/cli"
)

// firstAnswerTimeout is how long a mistake in the file may go unreported for want of a cluster.
const firstAnswerTimeout = 5 * time.Second

// clusterFlags are those that connect reads.
func clusterFlags() []urfave.Flag {
	return append(planFlags(),
		&urfave.StringFlag{Name: "kubeconfig", Usage: "reach the cluster through `FILE`", DefaultText: "$KUBECONFIG, else ~/.kube/config"},
		&urfave.StringFlag{Name: "context", Usage: "use the kubeconfig's context `NAME`"},
	)
}

// invocation is an add-on file, and the cluster that it is for.
type invocation struct {
	command *urfave.Context
	ctx     context.Context // Ends at the run's deadline.
	cancel  context.CancelFunc
	client  *cluster.Client
	draft   *plan.Draft
}

// connect sends no request. A mistake in the file is reported before one in the kubeconfig.
func connect(c *urfave.Context) (*invocation, error) {
	draft, err := openFile(c)
	if err != nil {
		return nil, err
	}
	client, unusable := cluster.Connect(c.String("kubeconfig"), c.String("context"))
	if unusable != nil {
		if _, err := checked(c, draft.Offline); err != nil {
			return nil, err
		}
		return nil, cli.Usagef("the kubeconfig cannot be used (%w): give an administrator's with --kubeconfig", unusable)
	}
	ctx, cancel := cluster.Within(c.Context, draft.Timeout, "the run's deadline")
	return &invocation{command: c, ctx: ctx, cancel: cancel, client: client, draft: draft}, nil
}

// load checks the file against the cluster, and waits for that as long as a context lasts. If it never
// answers, the error comes with the plan as far as it could be checked.
func (r *invocation) load(waiting context.Context) (*plan.Plan, error) {
	if r.draft.IsEmpty() {
		return checked(r.command, r.draft.Offline)
	}
	first, cancel := context.WithTimeout(waiting, firstAnswerTimeout)
	defer cancel()
	target, err := release.Target(r.ctx, first, r.client)
	if err != nil {
		p, mistake := checked(r.command, r.draft.Precheck)
		if mistake != nil {
			return nil, mistake
		}
		if target, err = r.awaitTarget(waiting, err); err != nil {
			return p, err
		}
	}
	return checked(r.command, func(ctx context.Context) (*plan.Plan, error) { return r.draft.Against(ctx, target) })
}

func (r *invocation) awaitTarget(waiting context.Context, obstacle error) (target chart.Target, err error) {
	if waiting.Err() != nil {
		return target, fmt.Errorf("the API server does not answer: %w", obstacle)
	}
	key := manifest.Key{GroupKind: schema.GroupKind{Kind: "the"}, Name: "cluster"}
	err = cluster.Await(waiting, "plan", cluster.Task{Object: key, Goal: "to list its APIs", Try: func(asking context.Context) (err error) {
		target, err = release.Target(r.ctx, asking, r.client)
		return err
	}})
	return target, err
}
