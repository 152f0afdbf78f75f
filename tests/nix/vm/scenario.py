# ruff: noqa: F821 - the test driver defines the machines.
import time

control.start()
worker.start(allow_reboot=True)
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
        # A scenario that powers the worker off cannot reach its power button.
        if worker.process and worker.process.poll() is not None:
            worker.wait_for_shutdown()
            worker.start(allow_reboot=True)
        verdict = status.read_text().strip() if status.exists() else ""
        print(text.read(), end="", flush=True)

assert verdict == "passed", "the scenario failed"
