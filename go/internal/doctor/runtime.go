package doctor

import (
	"context"
	"time"

	"slipway/internal/sandbox/cri"
	"slipway/internal/sandbox/podnet"
)

func (e *exam) checkRuntime(ctx context.Context) {
	if address := podnet.Stray(); address != nil {
		e.warn("run 'slipway reboot'", "%s has the address %s, which is outside flannel's lease, so new pods may not start", podnet.FlannelBridge, address)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	runtime, err := cri.Open(e.Socket)
	if err == nil {
		defer runtime.Close()
		failed := runtime.FailedPlugins(ctx)
		for _, plugin := range failed {
			e.fault("repair containerd's configuration, and restart it", "containerd's plugin %s did not load: %s", plugin.Name, plugin.Reason)
		}
		if len(failed) == 0 {
			_, err = runtime.List(ctx)
		}
	}
	if err != nil {
		e.fault("start the runtime with its CRI plugin enabled, or name its socket with --cri-socket", "%v", err)
	}
}
