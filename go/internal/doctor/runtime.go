package doctor

import (
	"context"
	"strings"
	"time"

	introspection "github.com/containerd/containerd/api/services/introspection/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"slipway/internal/cri"
)

func (e *exam) checkRuntime(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	before := len(e.report.Findings)
	// containerd keeps running without the plugins that fail. Another runtime does not answer this.
	if conn, err := grpc.NewClient("unix:"+e.Socket, grpc.WithTransportCredentials(insecure.NewCredentials())); err == nil {
		defer conn.Close()
		response, _ := introspection.NewIntrospectionClient(conn).Plugins(ctx, &introspection.PluginsRequest{})
		for _, plugin := range response.GetPlugins() {
			isCRI := plugin.ID == "cri" || strings.Contains(plugin.Type, ".cri.")
			if failure := plugin.GetInitErr().GetMessage(); isCRI && failure != "" {
				e.fault("repair containerd's configuration, and restart it", "containerd's plugin %s.%s did not load: %s", plugin.Type, plugin.ID, failure)
			}
		}
	}
	if _, err := cri.ListIDs(ctx, e.Socket); err != nil && len(e.report.Findings) == before {
		e.fault("start the runtime with its CRI plugin enabled, or name its socket with --cri-socket", "%v", err)
	}
}
