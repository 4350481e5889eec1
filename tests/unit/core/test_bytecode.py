"""A playbook run keeps the bytecode of the shared code, and a module that is sent away still has all that it needs."""

from support.ansible import Run, on_localhost
from support.api_tier import free_ports


def test_a_run_caches_bytecode_and_a_packaged_module_still_runs(tmp_path):
    closed = {"host": f"127.0.0.1:{free_ports(1)[0]}", "api_key": "none"}
    tasks = [{"muster.kube.job_info": closed | {"status": "tired"}, "ignore_errors": True}]
    tasks.append(tasks[0] | {"environment": {"AS": "a module"}})
    env = {"PYTHONPYCACHEPREFIX": tmp_path, "PYTHONDONTWRITEBYTECODE": ""}
    output = Run(on_localhost(*tasks), env=env).succeeds().output
    assert sum("tired" in line for line in output.splitlines() if line.startswith("fatal:")) == 2
    assert list(tmp_path.glob("**/plugins/module_utils/_job/listing.*.pyc"))
