package plan

import (
	"slipway/internal/addons/cluster"
	"slipway/internal/addons/write"
)

// Writer returns what applies the objects of one of the add-on's steps.
func (a *Addon) Writer(client *cluster.Client, step Step) *write.Writer {
	manager := write.Manager
	if step.InChart() {
		manager = write.HelmManager
	}
	return &write.Writer{
		Client:    client,
		Addon:     a.Name,
		Manager:   manager,
		Releases:  a.releases,
		Force:     a.ForceConflicts,
		RunsHooks: a.RunsHooks,
	}
}
