package doctor

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"slipway/internal/host/textfile"
)

const gracefulRemedy = "remove shutdownGracePeriod and shutdownGracePeriodByPodPriority from kubelet's configuration, and restart it"

// kubeletConfig is the part of a KubeletConfiguration that the checks need.
type kubeletConfig struct {
	ShutdownGracePeriod              string
	ShutdownGracePeriodByPodPriority []any
	ClusterDNS                       []string
	ClusterDomain                    string
	ResolvConf                       *string
	RotateCertificates               bool
	// known says that there was a kubelet whose configuration could be found.
	known bool
}

func (e *exam) checkKubelet(context.Context) {
	var files []string
	if file := e.kubelet.flag("config"); file != "" && !strings.Contains(file, "$") {
		files = append(files, e.kubelet.file(file))
	}
	dir := e.kubelet.flag("config-dir")
	if e.kubelet.pid == 0 {
		dir = cmp.Or(dir, existing(filepath.Join(filepath.Dir(e.Kubeconfig), "etc/kubelet.conf.d"))) // In k3s's data directory.
	}
	if dir != "" {
		dropIns, _ := filepath.Glob(filepath.Join(e.kubelet.file(dir), "*.conf"))
		files = append(files, dropIns...)
	}
	config := &e.kubeletConfig
	if config.known = len(files) > 0 || e.kubelet.pid != 0; !config.known {
		e.skip("no kubelet was found")
		return
	}
	for _, file := range files {
		text, err := textfile.Read(file)
		if err == nil {
			err = yaml.Unmarshal([]byte(text), config)
		}
		if err != nil {
			e.fault("repair it before kubelet next starts", "kubelet's configuration %s cannot be read: %v", file, err)
		}
	}
	if servers := e.kubelet.flag("cluster-dns"); servers != "" {
		config.ClusterDNS = strings.Split(servers, ",")
	}
	if file := e.kubelet.flag("resolv-conf"); file != "" {
		config.ResolvConf = &file
	}
	config.ClusterDomain = cmp.Or(e.kubelet.flag("cluster-domain"), config.ClusterDomain, "cluster.local")
	config.RotateCertificates = config.RotateCertificates || e.kubelet.flag("rotate-certificates") == "true"

	if period, _ := time.ParseDuration(config.ShutdownGracePeriod); period > 0 || len(config.ShutdownGracePeriodByPodPriority) > 0 {
		e.fault(gracefulRemedy, "kubelet's own graceful shutdown is on: it ignores disruption budgets, and would race the drain")
	}
}
