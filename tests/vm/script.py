# ruff: noqa: F821 - the test driver defines the machines.
control.start()
worker.start(allow_reboot=True)
control.wait_for_unit("multi-user.target")

# The driver's own connection to the worker does not survive the scenario's reboots.
status, output = control.execute("run-scenario 2>&1", timeout=3300)
print(output)
assert status == 0, "the scenario failed"
assert "--- PASS" in output, "no scenario has this name"
