// Package spec reads the add-on file.
package spec

import (
	"slices"
	"strings"
	"time"

	"slipway/internal/addons/source"
)

// MaxAddons is the most add-ons that one file may list.
const MaxAddons = 1000

// File is the add-on file.
type File struct {
	Timeout     Timeout
	KubeVersion Word
	APIVersions []Word
	Addons      []*Addon
}

// Addon is one add-on, as the file gives it.
type Addon struct {
	source.Position
	Name           string
	Namespace      string
	Needs          []Word
	Timeout        Timeout
	Pre, Post      []Word // Paths.
	Chart          *Chart
	Ready          []*Condition
	Probes         []Word // Paths.
	NotNeeded      []Word // Kind/name.
	ForceConflicts bool
	Prune          bool
}

// DoesNotNeed reports whether notNeeded lists an object.
func (a *Addon) DoesNotNeed(kind, name string) bool {
	return slices.ContainsFunc(a.NotNeeded, func(word Word) bool { return strings.EqualFold(word.Text, kind+"/"+name) })
}

// Chart is an add-on's Helm chart.
type Chart struct {
	Path          Word
	Release       string
	Values        map[string]any
	ValuesFiles   []Word
	Timeout       Timeout
	SkipCRDs      bool
	SkippedCRDs   []Word // By name, where not all are skipped.
	TakeOwnership bool
}

// Condition is something that must hold of an object before its add-on is ready.
type Condition struct {
	source.Position
	APIVersion, Kind, Namespace, Name string
	Type, Status                      string // An entry of status.conditions.
	JSONPath, Value                   string
	Timeout                           Timeout
}

// Word is a name or a path, and the place where the file gives it.
type Word struct {
	source.Position
	Text string
}

// Timeout is a time limit, and the place where the file gives it. It is 0 where the file gives none.
type Timeout struct {
	source.Position
	Duration time.Duration
}
