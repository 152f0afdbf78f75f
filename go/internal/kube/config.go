package kube

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"slipway/internal/host/textfile"
)

func loadConfig(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if err != nil {
			return nil, errors.New("no kubeconfig was given, and this is not a pod: pass kubelet's with --kubeconfig or $KUBECONFIG")
		}
		return config, nil
	}
	paths := filepath.SplitList(kubeconfig)
	if _, err := os.Stat(kubeconfig); err != nil && len(paths) == 1 {
		return nil, fmt.Errorf("cannot read the kubeconfig: %w: pass kubelet's with --kubeconfig", err)
	}
	if err := textfile.CheckSize(paths...); err != nil {
		return nil, fmt.Errorf("the kubeconfig %w: pass kubelet's with --kubeconfig", err)
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{Precedence: paths}).Load()
	var config *rest.Config
	if err == nil {
		config, err = clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	}
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no cluster")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the kubeconfig %s: %w: repair it, or pass another with --kubeconfig", kubeconfig, err)
	}
	return config, nil
}
