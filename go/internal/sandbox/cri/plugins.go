package cri

import (
	"context"
	"strings"

	introspection "github.com/containerd/containerd/api/services/introspection/v1"
)

// FailedPlugin is a part of containerd that did not load. containerd keeps running without it.
type FailedPlugin struct{ Name, Reason string }

// FailedPlugins returns those that CRI needs. Another runtime than containerd, or a silent one, has none.
func (r *Runtime) FailedPlugins(ctx context.Context) (failed []FailedPlugin) {
	response, _ := introspection.NewIntrospectionClient(r.conn).Plugins(ctx, &introspection.PluginsRequest{})
	for _, plugin := range response.GetPlugins() {
		isCRI := plugin.ID == "cri" || strings.Contains(plugin.Type, ".cri.")
		if reason := plugin.GetInitErr().GetMessage(); isCRI && reason != "" {
			failed = append(failed, FailedPlugin{plugin.Type + "." + plugin.ID, reason})
		}
	}
	return failed
}
