# ruff: noqa: F821 - the test driver defines the machines.
import time

workers = [machine for machine in machines if machine is not control]
control.start()
for node in workers:
    node.start(allow_reboot=True)
control.wait_for_unit("multi-user.target")

# The driver's own connection to the worker would not survive the scenario's reboots, so it makes
# none. The output comes through the shared folder, to be shown as it is written.
output = control.shared_dir / "output"
status = control.shared_dir / "status"
output.touch()
control.succeed(
    "cd /tmp/shared; (run-scenario && echo passed >status || echo failed >status) >>output 2>&1 &"
)

with output.open(errors="replace") as text:
    verdict = ""
    while not verdict:
        time.sleep(1)
        # A scenario that powers a worker off cannot reach its power button.
        for node in workers:
            if node.process and node.process.poll() is not None:
                node.wait_for_shutdown()
                node.start(allow_reboot=True)
        verdict = status.read_text().strip() if status.exists() else ""
        print(text.read(), end="", flush=True)

assert verdict == "passed", "the scenario failed"
