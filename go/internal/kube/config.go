package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/internal/host/textfile"
)

// usualKubeconfigs are where kubeadm, k3s and RKE2 keep kubelet's.
var usualKubeconfigs = []string{
	"/etc/kubernetes/kubelet.conf",
	"/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
	"/var/lib/rancher/rke2/agent/kubelet.kubeconfig",
}

// UsualKubeconfig returns kubelet's kubeconfig if it is in one of its usual places. In a pod it returns none, since
// the service account is meant there.
func UsualKubeconfig() string {
	if os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return ""
	}
	for _, path := range usualKubeconfigs {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

// stamps are the files of a configuration as they were when it was read, nil for an absent one.
type stamps map[string]fs.FileInfo

func (s stamps) add(paths ...string) {
	for _, path := range paths {
		if path != "" {
			s[path], _ = os.Stat(path)
		}
	}
}

func (s stamps) now() stamps {
	now := stamps{}
	now.add(slices.Collect(maps.Keys(s))...)
	return now
}

func (s stamps) changed() bool {
	return !maps.EqualFunc(s, s.now(), func(was, is fs.FileInfo) bool {
		if was == nil || is == nil {
			return was == is
		}
		return os.SameFile(was, is) && was.ModTime().Equal(is.ModTime()) && was.Size() == is.Size()
	})
}

// readConfig stamps each file before it is read, so that no change is missed.
func (c *Client) readConfig() (*rest.Config, stamps, error) {
	files := stamps{}
	files.add(filepath.SplitList(c.kubeconfig)...)
	config, err := c.loadConfig()
	if err != nil {
		return nil, nil, err
	}
	files.add(config.CAFile, config.CertFile, config.KeyFile, config.BearerTokenFile)
	if plugin := config.ExecProvider; plugin != nil && len(c.PluginRunner) > 0 {
		plugin.Args = slices.Concat(c.PluginRunner[1:], []string{plugin.Command}, plugin.Args)
		plugin.Command = c.PluginRunner[0]
	}
	return config, files, nil
}

func (c *Client) loadConfig() (*rest.Config, error) {
	kubeconfig, whose := c.kubeconfig, "kubelet's"
	if c.node == "" {
		whose = "yours"
	}
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, errors.New("no kubeconfig was given, and this is not a pod: pass kubelet's with --kubeconfig or $KUBECONFIG")
		}
		return config, nil
	}
	paths := filepath.SplitList(kubeconfig)
	if _, err := os.Stat(kubeconfig); err != nil && len(paths) == 1 {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w: pass %s with --kubeconfig", err, whose)
	}
	if err := textfile.CheckSize(paths...); err != nil {
		return nil, fmt.Errorf("the kubeconfig %w: pass %s with --kubeconfig", err, whose)
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{Precedence: paths}).Load()
	var config *rest.Config
	if err == nil {
		if c.node == "" && c.Context == "" { // `kubectl config use-context` must not turn a command to another cluster.
			c.Context = file.CurrentContext
		}
		config, err = clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{CurrentContext: c.Context}).ClientConfig()
	}
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no cluster")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig %s: %w: repair it, or pass another with --kubeconfig", kubeconfig, err)
	}
	return config, nil
}
