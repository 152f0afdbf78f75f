package command

import (
	"errors"
	"slices"
	"strconv"
	"time"

	urfave "github.com/urfave/cli/v2"

	"slipway/internal/cli"
	"slipway/internal/daemon"
	"slipway/internal/lifecycle/drain"
	"slipway/internal/sandbox/cri"
)

const (
	defaultDrainTimeout  = 10 * time.Minute
	defaultKubeletUnit   = "kubelet.service"
	defaultAPIPatience   = 30 * time.Second
	defaultPostponeLimit = 7 * 24 * time.Hour
)

// clusterFlags are those of every command that speaks to the API server, and then the given ones.
func clusterFlags(more ...urfave.Flag) []urfave.Flag {
	return append([]urfave.Flag{
		&urfave.StringFlag{
			Name: "kubeconfig", EnvVars: []string{"KUBECONFIG"}, TakesFile: true,
			DefaultText: "that of kubeadm, k3s or RKE2", Usage: "use kubelet's credential in `FILE`",
		},
		&urfave.StringFlag{Name: "node", EnvVars: []string{"HOSTNAME"}, DefaultText: "the credential's, else the host name", Usage: "the Node's `NAME`"},
		cli.StateDirFlag(), cli.LogLevelFlag(),
	}, more...)
}

// departureFlags are those of every command that can carry out a departure, and then the given ones.
func departureFlags(more ...urfave.Flag) []urfave.Flag {
	return slices.Concat(clusterFlags(more...), ruleFlags(), lockFlags(), hookFlags(), notifyFlags(), []urfave.Flag{
		cli.DelayFlag("drain-delay", "give load balancers `TIME` to let go of the node before the first eviction"),
		cli.DurationFlag("api-patience", "give up on an API server that is silent for `TIME` in all", defaultAPIPatience),
		controlPlaneFlag(),
	})
}

func controlPlaneFlag() urfave.Flag {
	return &urfave.BoolFlag{Name: "control-plane", Usage: "this machine runs the control plane or etcd, whatever its Node's labels say"}
}

// rebootFlags are those of `slipway reboot`, and of the daemon, which reboots when the fleet asks.
func rebootFlags() []urfave.Flag {
	return slices.Concat(workFlags(), gateFlags(), []urfave.Flag{
		cli.DurationFlag("lock-timeout", "give up on a reboot's gates and slot after `TIME`", time.Hour),
		rebootCommandFlag(), rootFlag(),
	})
}

func rebootCommandFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "reboot-command", DefaultText: "ask logind", Usage: "reboot by the shell `COMMAND`"}
}

func powerOffCommandFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "power-off-command", DefaultText: "ask systemd", Usage: "power off by the shell `COMMAND`"}
}

func rootFlag() urfave.Flag { return &urfave.StringFlag{Name: "root", Value: "/", Hidden: true} }

func healthCommandFlag() urfave.Flag {
	return cli.ListFlag("health-command", "wait until the shell `COMMAND` passes")
}

func drainTimeoutFlag() urfave.Flag {
	return cli.DurationFlag("timeout", "give up after `TIME`; unless given, the machine's drain-timeout if it has one", defaultDrainTimeout)
}

func ruleFlags() []urfave.Flag {
	return []urfave.Flag{
		evictLastFlag(),
		cli.ListFlag("never-evict", "leave the pods that match `[NAMESPACE:]LABELS` on the node"),
		cli.ListFlag("stop-in-place", "when the machine will return, stop the pods that match `[NAMESPACE:]LABELS` instead of evicting them"),
		&urfave.BoolFlag{Name: "stop-all-in-place", Usage: "do that with every pod, as on a single node"},
		cli.DurationFlag("stuck-after", "stop waiting for a pod that still terminates `TIME` after its grace period", drain.DefaultStuckAfter),
	}
}

func evictLastFlag() urfave.Flag {
	return cli.ListFlag("evict-last", "treat the pods that match `[NAMESPACE:]LABELS` as storage, which goes after all others and their volumes")
}

// workFlags are those of a reboot, and of the commands that tell of one beforehand.
func workFlags() []urfave.Flag {
	return []urfave.Flag{
		cli.ListFlag("postpone-for", "postpone a reboot while a pod here matches `[NAMESPACE:]LABELS`"),
		&urfave.BoolFlag{Name: "postpone-for-annotated", Usage: "also while one is marked karpenter.sh/do-not-disrupt or safe-to-evict=false"},
		cli.DurationFlag("postpone-limit", "postpone it for at most `TIME`, such as 3d", defaultPostponeLimit),
	}
}

func hookFlags() []urfave.Flag {
	return []urfave.Flag{
		cli.ListFlag("hook", "run a command in each departure, as `JSON` with name, when, run, undo and timeout"),
		uncordonCheckFlag(),
	}
}

func uncordonCheckFlag() urfave.Flag {
	return cli.ListFlag("uncordon-check", "after a boot, keep the cordon until the shell `COMMAND` passes")
}

func criSocketFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "cri-socket", Value: cri.DefaultSocket, TakesFile: true, Usage: "reach the container runtime at `SOCKET`"}
}

func criUnitFlag() urfave.Flag {
	return &urfave.StringFlag{Name: "cri-unit", Usage: "the systemd `UNIT` that runs the runtime, whose restart is then no error"}
}

// localFlags are those of the commands that read only the state file. They accept --kubeconfig
// too, so that a script can pass one set to all.
func localFlags() []urfave.Flag {
	return []urfave.Flag{
		cli.StateDirFlag(), cli.OutputFlag(),
		&urfave.StringFlag{Name: "kubeconfig", Hidden: true},
		&urfave.StringFlag{Name: "node", DefaultText: "this machine's", Usage: "the `NAME` of a Node that a command here was about"},
	}
}

func keepSandboxesFlag() urfave.Flag {
	return &urfave.BoolFlag{Name: "keep-sandboxes", Usage: "never remove a sandbox, whatever became of the Node"}
}

func kubeletUnitFlag(value string) urfave.Flag {
	return &urfave.StringFlag{Name: "kubelet-unit", Value: value, Usage: "the systemd `UNIT` that runs kubelet"}
}

func bundledFlag() urfave.Flag {
	return &urfave.BoolFlag{Name: "bundled", Usage: "kubelet's unit also carries the runtime or the way to the API server, as with k3s and RKE2"}
}

func deleteFlag(value daemon.DeletePolicy, usage string) urfave.Flag {
	return &urfave.GenericFlag{Name: "delete", Value: new(deletePolicy(value)), Usage: usage}
}

func daemonsDeleteFlag() urfave.Flag {
	return deleteFlag(daemon.DeleteTerminating, "the daemon's own =`POLICY`, so that the lock knows whether the Node will be absent")
}

// deletePolicy is a switch, as in poseidon/scuttle, with a third value.
type deletePolicy daemon.DeletePolicy

func (p *deletePolicy) IsBoolFlag() bool { return true }

func (p *deletePolicy) String() string { return string(*p) }

func (p *deletePolicy) Set(text string) error {
	if on, err := strconv.ParseBool(text); err == nil {
		text = strconv.FormatBool(on)
	} else if text != string(daemon.DeleteTerminating) {
		return errors.New("use true, false or terminating")
	}
	*p = deletePolicy(text)
	return nil
}
