package systemd

import (
	"context"
	"maps"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

// Unit is a unit's properties as the running systemd has them. A nil one has none.
type Unit map[string]any

// Text returns a property that is a string.
func (u Unit) Text(name string) string {
	text, _ := u[name].(string)
	return text
}

// List returns a property that is a list of strings.
func (u Unit) List(name string) []string {
	list, _ := u[name].([]string)
	return list
}

// Time returns a property in microseconds. Infinity is a century.
func (u Unit) Time(name string) time.Duration {
	microseconds, _ := u[name].(uint64)
	return time.Duration(min(microseconds, 100*365*24*3600*1e6)) * time.Microsecond
}

// Moment returns a property that is a point in time.
func (u Unit) Moment(name string) time.Time {
	microseconds, _ := u[name].(uint64)
	return time.UnixMicro(int64(microseconds))
}

// Command returns the arguments of a service's first command of a kind, such as ExecStart.
func (u Unit) Command(name string) []string {
	if commands, _ := u[name].([][]any); len(commands) > 0 && len(commands[0]) > 1 {
		arguments, _ := commands[0][1].([]string)
		return arguments
	}
	return nil
}

// Commands returns all of a service's commands of some kinds. Each begins with its program's path, whatever
// name the program is told that it has.
func (u Unit) Commands(kinds ...string) (all [][]string) {
	for _, kind := range kinds {
		commands, _ := u[kind].([][]any)
		for _, command := range commands {
			program, _ := command[0].(string)
			arguments, _ := command[1].([]string)
			all = append(all, append([]string{program}, arguments[min(1, len(arguments)):]...))
		}
	}
	return all
}

// CommandFailed reports whether one of a service's commands of a kind failed when it last ran, even one whose
// failure the unit ignores.
func (u Unit) CommandFailed(kind string) bool {
	commands, _ := u[kind].([][]any)
	for _, command := range commands {
		if status, _ := command[len(command)-1].(int32); status != 0 {
			return true
		}
	}
	return false
}

// EnvironmentFiles returns the paths of a service's files of variables.
func (u Unit) EnvironmentFiles() (paths []string) {
	files, _ := u["EnvironmentFiles"].([][]any)
	for _, file := range files {
		path, _ := file[0].(string)
		paths = append(paths, path)
	}
	return paths
}

// Active reports whether the unit is started or starting.
func (u Unit) Active() bool {
	return u.Text("ActiveState") == "active" || u.Text("ActiveState") == "reloading" || u.Text("ActiveState") == "activating"
}

// Exists reports whether the unit has a file.
func (u Unit) Exists() bool { return u.Text("LoadState") == "loaded" }

// ReadUnit returns a unit's properties, with a service's own.
func ReadUnit(ctx context.Context, name string) (unit Unit, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		if unit, err = manager.GetUnitPropertiesContext(ctx, name); err != nil || !strings.HasSuffix(name, ".service") {
			return err
		}
		own, err := manager.GetUnitTypePropertiesContext(ctx, name, "Service")
		maps.Copy(unit, own)
		return err
	})
	return unit, err
}

// ActiveUnits returns the names of the units that are started or starting.
func ActiveUnits(ctx context.Context) (names []string, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		units, err := manager.ListUnitsFilteredContext(ctx, []string{"active", "activating", "reloading"})
		for _, unit := range units {
			names = append(names, unit.Name)
		}
		return err
	})
	return names, err
}

// After returns the units that a unit is ordered after, whichever of them said so.
func After(ctx context.Context, name string) (names []string, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		property, err := manager.GetUnitPropertyContext(ctx, name, "After")
		if err == nil {
			names, _ = property.Value.Value().([]string)
		}
		return err
	})
	return names, err
}

// UnitOf returns the unit that a process belongs to.
func UnitOf(ctx context.Context, pid int) (name string, err error) {
	err = withManager(ctx, func(ctx context.Context, manager *dbus.Conn) error {
		name, err = manager.GetUnitNameByPID(ctx, uint32(pid))
		return err
	})
	return name, err
}
