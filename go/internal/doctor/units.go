package doctor

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"slipway/internal/host/systemd"
	"slipway/internal/host/textfile"
)

const (
	networkTarget = "network-online.target"
	// forcedPoweroff is systemd's limit on a whole shutdown, once logind has let it begin.
	forcedPoweroff = 30 * time.Minute
	installRemedy  = "set services.slipway.scuttle.enable, or install the units of Slipway's archive"
)

var scopeUnit = regexp.MustCompile(`^cri-containerd-.+\.scope$`)

func (e *exam) checkDaemon(context.Context) {
	if !e.hasSystemd() {
		return
	}
	pid, _ := e.daemon["MainPID"].(uint32)
	switch running := processOf(int(pid)); {
	case !e.daemon.Exists():
		e.fault(installRemedy, "there is no %s, so nothing drains the node at a shutdown", daemonUnit)
		return
	case e.daemon.Text("ActiveState") != "active":
		e.fault("see 'journalctl -u scuttle', and start it", "%s is not running, so nothing drains the node at a shutdown", daemonUnit)
	case !slices.Contains(e.daemonArgs, "scuttle") || e.daemonArgs.flag("shutdown-only") != "true":
		e.fault("run 'slipway scuttle' with --shutdown-only", "any restart of %s, as by a deploy, would drain the node", daemonUnit)
	case running.pid != 0 && !sameProgram(running, e.daemonArgs):
		e.fault("run 'systemctl restart scuttle', which evicts nothing", "the daemon that runs is not the one that is installed now")
	}
	if reload, _ := e.daemon["NeedDaemonReload"].(bool); reload {
		e.fault("run 'systemctl daemon-reload && systemctl restart scuttle'", "systemd has not read the current %s", daemonUnit)
	}
	if limit := e.daemon.Time("TimeoutStopUSec"); limit < e.drainTimeout {
		e.fault("raise its TimeoutStopSec above --drain-timeout", "systemd kills %s after %s, but a drain may take %s", daemonUnit, limit, e.drainTimeout)
	}
	if !e.clear.Exists() {
		e.fault(installRemedy, "there is no %s, so containers get no grace at the end of a shutdown", clearUnit)
	} else if e.kubeletUnit.Active() && !e.clear.Active() {
		e.fault("run 'systemctl start scuttle-clear-pods'", "%s is not started, so a shutdown will not run it", clearUnit)
	}
}

// sameProgram allows for arguments that systemd has expanded.
func sameProgram(running process, declared arguments) bool {
	if program, _ := os.Readlink(running.proc("exe")); strings.HasSuffix(program, " (deleted)") {
		return false
	}
	return slices.Equal(running.arguments, declared) || strings.Contains(strings.Join(declared, " "), "$")
}

// outlasts reports whether systemd keeps a unit up until another has stopped. Only active units pass an ordering on.
func (e *exam) outlasts(ctx context.Context, lasting, other string) bool {
	seen := map[string]bool{other: true}
	for queue := []string{other}; len(queue) > 0; queue = queue[1:] {
		if _, known := e.after[queue[0]]; !known {
			e.after[queue[0]], _ = systemd.After(ctx, queue[0]) // Without an answer, the ordering counts as missing.
		}
		for _, earlier := range e.after[queue[0]] {
			if earlier == lasting {
				return true
			}
			if !seen[earlier] && slices.Contains(e.active, earlier) {
				seen[earlier], queue = true, append(queue, earlier)
			}
		}
	}
	return false
}

func (e *exam) checkOrder(ctx context.Context) {
	if !e.hasSystemd() {
		return
	}
	if !e.kubeletUnit.Exists() {
		e.fault("name it with --kubelet-unit, here and for the daemon", "kubelet's unit cannot be found")
		return
	}
	runtime := e.criUnit.Text("Id")
	for _, unit := range slices.Concat(e.kubeletUnit.List("Requires"), e.kubeletUnit.List("BindsTo")) {
		if unit == runtime {
			e.warn("use Wants= and After=", "%s requires %s, and stops whenever a deploy restarts that", e.KubeletUnit, unit)
		}
	}
	if !e.daemon.Exists() || !e.clear.Exists() {
		e.skip("Slipway's units are not installed")
		return
	}
	need := func(lasting, unit, consequence string) {
		if lasting != "" && !e.outlasts(ctx, lasting, unit) {
			e.fault(fmt.Sprintf("give %s After=%s", unit, lasting), "%s can stop before %s, which %s", lasting, unit, consequence)
		}
	}
	need(e.KubeletUnit, daemonUnit, "then waits in vain for evicted pods")
	need(runtime, clearUnit, "then cannot stop containers")
	if e.daemonArgs.flag("bundled") == "true" && runtime != e.KubeletUnit {
		need(e.KubeletUnit, clearUnit, "then cannot reach the API server")
	} else if runtime != e.KubeletUnit {
		need(clearUnit, e.KubeletUnit, "would start the cleared pods again")
	}
	if !slices.Contains(e.active, networkTarget) {
		e.fault("give both of Slipway's units Wants="+networkTarget, "%s is not active, so nothing keeps the network up during a shutdown", networkTarget)
	}
	e.checkAPIUnits(ctx)
}

func (e *exam) checkScopes(ctx context.Context) {
	if !e.hasSystemd() {
		return
	}
	const remedy = "install Slipway's drop-in in /etc/systemd/system/cri-containerd-.scope.d, and run 'systemctl daemon-reload'"
	const problem = "a shutdown that bypasses logind signals containers before the drain"
	if i := slices.IndexFunc(e.active, scopeUnit.MatchString); i >= 0 {
		if !e.outlasts(ctx, e.active[i], daemonUnit) || !e.outlasts(ctx, e.active[i], clearUnit) {
			e.fault(remedy, "containers' scopes are not ordered before Slipway's units, so %s", problem)
		}
		return
	}
	for _, dir := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib"} {
		files, _ := filepath.Glob(dir + "/systemd/system/cri-containerd-.scope.d/*.conf")
		for _, file := range files {
			if text, _ := textfile.Read(file); strings.Contains(text, clearUnit) {
				return
			}
		}
	}
	e.fault(remedy, "containers' scopes have no drop-in that orders them, so %s", problem)
}

func (e *exam) checkInhibitor(ctx context.Context) {
	if !e.hasSystemd() {
		return
	}
	logind, err := systemd.ConnectLogind(ctx)
	var holders []string
	if err == nil {
		defer logind.Close()
		holders, err = logind.Delayers(ctx)
	}
	if err == nil {
		e.inhibitLimit, err = logind.MaxDelay(ctx)
	}
	if err != nil {
		e.fault("start systemd-logind and the system bus", "logind cannot be asked: %v", err)
		return
	}
	if !slices.Contains(holders, systemd.InhibitorName) {
		e.fault("start the daemon, and see 'journalctl -u scuttle'", "Slipway holds no inhibitor, so a shutdown begins without waiting for the drain")
	}
	if slices.Contains(holders, "kubelet") {
		e.fault(gracefulRemedy, "kubelet holds an inhibitor for its own graceful shutdown, which ignores disruption budgets")
	}
	if e.inhibitLimit < e.drainTimeout {
		e.fault("raise InhibitDelayMaxSec in the last file of 'systemd-analyze cat-config systemd/logind.conf' that sets it, and reload logind",
			"logind delays a shutdown by only %s, but a drain may take %s", e.inhibitLimit, e.drainTimeout)
	}
}

// worstCase adds up the limits. The drain's deadline is shared by the inhibitor and the daemon's stop.
func (e *exam) worstCase() time.Duration {
	var drain, stops time.Duration
	if e.daemon.Exists() {
		drain = min(e.drainTimeout, e.inhibitLimit)
		stops = max(e.daemon.Time("TimeoutStopUSec")-drain, 0)
	}
	counted := map[string]bool{}
	for _, unit := range []systemd.Unit{e.kubeletUnit, e.clear, e.criUnit} {
		if unit.Active() && !counted[unit.Text("Id")] {
			counted[unit.Text("Id")] = true
			stops += min(unit.Time("TimeoutStopUSec"), forcedPoweroff)
		}
	}
	return drain + min(stops, forcedPoweroff)
}
