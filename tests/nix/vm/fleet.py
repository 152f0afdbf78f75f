# ruff: noqa: F821 - the test driver defines the machines.
import json
import re
import shlex
import time

# An emulated machine is slow, and each question makes it slower.
PATIENCE = 2400
PAUSE = 15

ADDRESSES = {"control-plane": "192.0.2.10", "worker-1": "192.0.2.11"}
KUBECTL = "kubectl --kubeconfig=/root/fleet/secrets/control-plane/admin.kubeconfig"


def explain(machine):
    """Prints what would tell why a step failed."""
    commands = [
        "systemctl list-units --failed --no-pager; systemctl list-jobs --no-pager",
        "ip address; ip route; iptables-save",
        "tail -n 25 /var/log/pods/*/*/*.log",
    ]
    for command in commands:
        print(machine.execute(f"({command}) 2>&1", timeout=300)[1])


def until(machine, command, patience=PATIENCE):
    """Repeats a command until it succeeds, and returns its output."""
    deadline = time.monotonic() + patience
    while True:
        status, output = machine.execute(f"({command}) </dev/null", timeout=PATIENCE)
        if status == 0:
            return output
        if time.monotonic() > deadline:
            for each in (control_plane, worker_1):
                if each.booted:
                    explain(each)
            raise AssertionError(f"waited {patience} s for: {command}\n{output}")
        time.sleep(PAUSE)


def get(what):
    return json.loads(until(control_plane, f"{KUBECTL} get {what} --output=json"))


def wait(what):
    until(control_plane, f"{KUBECTL} wait --timeout=5m {what}")


def follow_guide(start, name="worker-1"):
    """Runs the guide's one command that starts so, for a machine."""
    guide = control_plane.succeed("cat /etc/operator/guide.md")
    (command,) = re.findall(rf"^ +({re.escape(start)}.*)$", guide, re.MULTILINE)
    if name != "worker-1":
        command = command.replace("worker-1", name).replace(ADDRESSES["worker-1"], ADDRESSES[name])
    control_plane.succeed(f"cd /root/fleet && {command} </dev/null", timeout=PATIENCE)


def copy_secrets(name):
    until(control_plane, f"ssh root@{ADDRESSES[name]} true")
    follow_guide("ssh root@192.0.2.11 mkdir", name)
    follow_guide("scp secrets/", name)


def switch(machine, system):
    machine.succeed(f"{system}/bin/switch-to-configuration test >&2", timeout=PATIENCE)


def wait_for_workloads():
    until(control_plane, f"{KUBECTL} rollout status --timeout=5m deployment/web daemonset/agent")


def in_pod(command):
    return until(control_plane, f"{KUBECTL} exec daemonset/agent -- {command}", patience=900)


def require_service():
    # CoreDNS began before the worker did, so the lookup crosses flannel's tunnel.
    assert in_pod("wget -q -T 30 -O - http://web.default.svc.cluster.local") == "served\n"


def containers():
    """The worker's pods, and the containers in them."""
    pods = get("pods --all-namespaces --field-selector=spec.nodeName=worker-1")["items"]
    return {
        pod["metadata"]["uid"]: [each["containerID"] for each in pod["status"]["containerStatuses"]]
        for pod in pods
    }


def sandboxes():
    listing = "ctr --namespace=k8s.io containers list --quiet"
    only = """'labels."io.cri-containerd.kind"==sandbox'"""
    return set(worker_1.succeed(f"{listing} {only}", timeout=PATIENCE).split())


def require_new_range(old_range):
    wait("--for=jsonpath={.spec.podCIDR} node/worker-1")
    new_range = get("node worker-1")["spec"]["podCIDR"]
    assert new_range != old_range
    gateway = new_range.replace(".0/", ".1/")
    until(worker_1, f"ip address show dev cni0 | grep -F {gateway}")
    wait_for_workloads()
    require_service()
    prefix = new_range.split(".0/")[0] + "."
    assert prefix in in_pod("ip address show dev eth0")


def answer_as_azure(path, text):
    file = f"/run/azure/metadata/{path}"
    worker_1.succeed(
        f"mkdir -p $(dirname {file}) && echo {shlex.quote(text)} >{file}.new && mv {file}.new {file}"
    )


def schedule_events(*events):
    answer_as_azure("scheduledevents", json.dumps({"Events": events}))


def require_order(text, *patterns):
    position = 0
    for pattern in patterns:
        match = re.compile(pattern).search(text, position)
        assert match is not None, f"no '{pattern}' in its place in:\n{text}"
        position = match.end()


with subtest("The guide's commands make the secrets and copy them"):
    control_plane.start()
    until(control_plane, "systemctl is-active multi-user.target")
    # As `nix flake init` does, this drops the run bits.
    control_plane.succeed("cp -rL --no-preserve=mode /etc/operator/template /root/fleet")
    control_plane.succeed("install -D -m 600 /etc/operator/key /root/.ssh/id_ed25519")
    follow_guide("bash make-secrets")
    copy_secrets("control-plane")

with subtest("The control plane's first deploy succeeds, and its add-ons need no worker"):
    installed = control_plane.succeed("readlink -f /run/current-system").strip()
    switch(control_plane, f"{installed}/specialisation/fleet")
    until(
        control_plane,
        "systemctl show --value --property=SubState slipway-addons-retry | grep -x exited",
        patience=2 * PATIENCE,
    )
    wait("--for=condition=Ready node/control-plane")
    wait("--for=condition=Available --namespace=kube-system deployment/coredns")

with subtest("The worker joins by TLS bootstrap"):
    worker_1.start(allow_reboot=True)
    copy_secrets("worker-1")
    until(worker_1, "test -s /var/lib/kubelet/kubeconfig")
    wait("--for=condition=Ready node/worker-1")

with subtest("A pod on the worker resolves a Service and reaches it"):
    until(control_plane, f"{KUBECTL} apply --validate=false -f /etc/operator/workloads.json")
    wait_for_workloads()
    require_service()

with subtest("Another node reaches that Service by its name"):
    fetch = "curl --silent --fail --max-time 30 http://web.default.svc.cluster.local"
    assert until(control_plane, fetch, patience=900) == "served\n"

with subtest("A port of the worker is open to its pods, and closed to others"):
    kube_proxy = f"http://{ADDRESSES['worker-1']}:10256/livez"
    in_pod(f"wget -q -T 30 -O - {kube_proxy}")
    status, _ = control_plane.execute(f"curl --silent --max-time 15 {kube_proxy}")
    assert status == 28, f"curl did not time out, but ended with {status}"

with subtest("doctor finds no fault"):
    for machine in (control_plane, worker_1):
        assert "No fault found" in until(machine, "slipway doctor 2>&1", patience=300)

with subtest("A deploy evicts nothing"):
    node = get("node worker-1")
    running, old_sandboxes = containers(), sandboxes()
    assert len(old_sandboxes) >= 4, "web, agent, kube-proxy and flannel should each have a sandbox"
    installed = worker_1.succeed("readlink -f /run/current-system").strip()
    switch(worker_1, f"{installed}/specialisation/changed")
    wait("--for=jsonpath={.status.capacity.pods}=100 node/worker-1")
    wait("--for=condition=Ready node/worker-1")
    require_service()
    deployed = get("node worker-1")
    assert deployed["metadata"]["uid"] == node["metadata"]["uid"]
    assert not deployed["spec"].get("unschedulable")
    assert containers() == running
    assert sandboxes() <= old_sandboxes

with subtest("A reboot drains the worker, deletes its Node and clears its sandboxes"):
    # Not the driver's Ctrl-Alt-Del, which passes logind by. Its shell ends with the boot.
    worker_1.succeed("systemd-run --on-active=15 --timer-property=AccuracySec=1s systemctl reboot")
    worker_1.connected = False
    boot = node["status"]["nodeInfo"]["bootID"]
    ssh = f"ssh -o ConnectTimeout=30 -o ServerAliveInterval=30 root@{ADDRESSES['worker-1']}"
    until(control_plane, f"{ssh} grep -v {boot} /proc/sys/kernel/random/boot_id")

    journal = worker_1.succeed(
        "journalctl --boot=-1 -t slipway -t systemd --output=json"
        " --output-fields=MESSAGE,UNIT,JOB_TYPE,JOB_RESULT",
        timeout=PATIENCE,
    )
    # How systemd words a job depends on how it was built.
    lines = [
        f"{entry['JOB_TYPE']} {entry['UNIT']} {entry.get('JOB_RESULT', 'begun')}"
        if "JOB_TYPE" in entry and "UNIT" in entry
        else str(entry["MESSAGE"])
        for entry in map(json.loads, journal.splitlines())
    ]
    require_order(
        "\n".join(lines),
        "Node worker-1 is leaving",
        "Cordoned Node worker-1",
        "Evicted pod default/web-",
        "Drained Node worker-1",
        "Deleted Node worker-1",
        "stop kubelet.service done",
        "Node worker-1 was deleted",
        r"Removing \d+ pod sandbox",
        "All pod sandboxes removed",
        "stop containerd.service begun",
        "stop network-addresses-eth1.service begun",
    )

with subtest("The worker joins again, and its pods work"):
    boot = worker_1.succeed("cat /proc/sys/kernel/random/boot_id").strip()
    wait(f"--for=jsonpath={{.status.nodeInfo.bootID}}={boot} node/worker-1")
    wait("--for=condition=Ready node/worker-1")
    wait_for_workloads()
    require_service()
    assert get("node worker-1")["metadata"]["uid"] != node["metadata"]["uid"]
    assert sandboxes().isdisjoint(old_sandboxes)
    assert "Clean, in" in worker_1.succeed("slipway report", timeout=PATIENCE)

with subtest("The worker leaves and joins without a boot, and its pods work in a new range"):
    old_range = get("node worker-1")["spec"]["podCIDR"]
    worker_1.succeed("slipway leave >&2", timeout=PATIENCE)
    worker_1.fail("test -e /run/flannel/subnet.env")
    worker_1.succeed("slipway join >&2", timeout=PATIENCE)
    require_new_range(old_range)

with subtest("A notice is withdrawn after the Node was deleted, and pods work in a new range"):
    answer_as_azure("instance/compute/name", "worker-1")
    schedule_events()
    switch(worker_1, "/run/booted-system/specialisation/azure")
    old_range = get("node worker-1")["spec"]["podCIDR"]
    due = worker_1.succeed("date --utc --date='14 minutes' '+%a, %d %b %Y %T GMT'").strip()
    schedule_events(
        {
            "EventId": "1",
            "EventType": "Terminate",
            "EventStatus": "Scheduled",
            "NotBefore": due,
            "Resources": ["worker-1"],
        }
    )
    wait("--for=delete node/worker-1")
    schedule_events()
    require_new_range(old_range)
    assert worker_1.succeed("cat /proc/sys/kernel/random/boot_id").strip() == boot

with subtest("A renewed certificate takes effect at a deploy that changes nothing else"):
    serial = "openssl x509 -noout -serial"
    served = f"openssl s_client -connect {ADDRESSES['control-plane']}:6443 </dev/null | {serial}"
    before = until(control_plane, served)
    follow_guide("rm secrets/")
    follow_guide("bash make-secrets")
    copy_secrets("control-plane")
    switch(control_plane, control_plane.succeed("readlink -f /run/current-system").strip())
    until(control_plane, "journalctl -u fleet-secrets | grep 'restarting their readers'", 300)
    until(control_plane, "test -z \"$(systemctl list-jobs --no-legend)\"")
    assert until(control_plane, served) != before
    require_service()
