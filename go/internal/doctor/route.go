package doctor

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"slipway/internal/doctor/carrier"
	"slipway/internal/host/systemd"
	"slipway/internal/kube"
)

// usualAPIUnit matches units that count even when the route does not lead through them now, as while a
// tunnel is reconnecting.
var usualAPIUnit = regexp.MustCompile(`^(tailscaled|kube-apiserver|etcd|(wg-quick|wireguard)[-@].+)\.service$`)

// checkAPIUnits is the part of checkOrder that is about the way to the API server.
func (e *exam) checkAPIUnits(ctx context.Context) {
	carriers := e.findCarriers(ctx)
	for _, unit := range e.active {
		found := slices.ContainsFunc(carriers, func(c carrier.Carrier) bool { return c.Unit == unit })
		if !found && (unit == networkTarget || usualAPIUnit.MatchString(unit)) {
			carriers = append(carriers, carrier.Carrier{Unit: unit, TakesDown: true})
		}
	}
	for _, c := range carriers {
		// All containers' scopes are ordered by one drop-in, which has a check of its own.
		if c.Unit == daemonUnit || c.Unit == clearUnit || scopeUnit.MatchString(c.Unit) {
			continue
		}
		e.needCarrier(ctx, c, daemonUnit, "then cannot reach the API server to drain")
		e.needCarrier(ctx, c, clearUnit, "then cannot ask whether the Node was deleted, and clears nothing")
	}
}

func (e *exam) needCarrier(ctx context.Context, c carrier.Carrier, ours, consequence string) {
	if e.outlasts(ctx, c.Unit, ours) {
		return
	}
	remedy := fmt.Sprintf("set services.slipway.scuttle.networkUnits.%q = true, or give %s After=%s", c.Unit, ours, c.Unit)
	if strings.HasSuffix(c.Unit, ".scope") {
		remedy = fmt.Sprintf("run its program as a service, and add that to services.slipway.scuttle.networkUnits or to After= of %s", ours)
	}
	if c.Evidence != "" {
		consequence += ". It " + c.Evidence
	}
	e.fault(remedy, "%s can stop before %s, which %s", c.Unit, ours, consequence)
}

// findCarriers returns the units whose stop would cut the way to the API server. What it cannot tell goes
// into the report as not checked.
func (e *exam) findCarriers(ctx context.Context) []carrier.Carrier {
	host, port, err := kube.FirstHop(e.Kubeconfig)
	if err != nil {
		e.report.Skipped["route"] = "the kubeconfig does not say where the API server is"
		return nil
	}
	machine := carrier.Machine{UnitOf: func(pid int) string {
		name, _ := systemd.UnitOf(ctx, pid) // The process may have ended.
		return name
	}}
	var gaps []string
	for _, name := range e.active {
		if !strings.HasSuffix(name, ".service") {
			continue
		}
		unit, err := systemd.ReadUnit(ctx, name)
		if err != nil {
			gaps = append(gaps, fmt.Sprintf("%s cannot be read: %v", name, err))
		}
		machine.Units = append(machine.Units, carrier.Unit{
			Name:             name,
			Start:            unit.Commands("ExecStartPre", "ExecStart", "ExecStartPost"),
			Stop:             unit.Commands("ExecStop", "ExecStopPost"),
			Environment:      unit.List("Environment"),
			EnvironmentFiles: unit.EnvironmentFiles(),
			BindsTo:          unit.List("BindsTo"),
		})
	}
	result := carrier.Find(ctx, machine, host, port)
	if gaps = append(gaps, result.Gaps...); len(gaps) > 0 {
		e.report.Skipped["route"] = strings.Join(gaps, "; ") + ". If a unit carries that part of the way to the API server, add it to services.slipway.scuttle.networkUnits"
	}
	return slices.DeleteFunc(result.Carriers, func(c carrier.Carrier) bool { return !c.TakesDown })
}

// adoptProxy gives this process the daemon's proxy settings, which an operator's shell need not share.
// net/http reads them once, so it must come before any request.
func (e *exam) adoptProxy() {
	if !e.daemon.Exists() {
		return
	}
	environment := e.daemon.List("Environment")
	pid, _ := e.daemon["MainPID"].(uint32)
	if running, err := os.ReadFile(process{pid: int(pid)}.proc("environ")); err == nil {
		environment = strings.Split(string(running), "\x00")
	}
	for _, name := range []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"} {
		_ = os.Unsetenv(name)
		for _, entry := range environment {
			if value, found := strings.CutPrefix(entry, name+"="); found {
				_ = os.Setenv(name, value)
			}
		}
	}
}
