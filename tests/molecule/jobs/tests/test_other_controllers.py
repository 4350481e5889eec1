"""Jobs beside a service mesh, a late Secret and a registry in trouble, on real kubelets."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job import names
from ansible_collections.muster.kube.plugins.module_utils._job.following import startup
from support import until
from support.job_webhooks import Webhook, mesh
from support.jobs import ON_OUR_WORKERS, failed, in_background, sh, shown, succeeded
from support.lab import IMAGE

BAD_GATEWAY = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_error(502)
    do_GET = do_HEAD
http.server.HTTPServer(("127.0.0.1", 5502), Handler).serve_forever()
"""


@pytest.fixture
def meshed(lab, bench):
    with Webhook(bench, "pods", mesh(IMAGE), address=lab.spec.gateway):
        yield bench


def test_beside_a_proxy_that_never_exits_each_command_decides_and_runs_once(meshed):
    meshed.create(
        "pods", "shop", spec={**ON_OUR_WORKERS, "containers": [{"name": "app", "image": IMAGE, "command": ["true"]}]}
    )
    flaky = sh("[ -e /cache/tried ] || { touch /cache/tried; exit 1; }; echo second try")
    cache = {"key": meshed.namespace}
    jobs = [
        {"name": "migrate", "command": sh('echo "mesh $MESH"; echo 42 > "$MUSTER_OUTPUTS"'), "cache": cache},
        {"name": "flaky", "command": flaky, "retries": 1, "cache": cache, "needs": "migrate"},
        {"name": "matrix", "command": sh("echo $N"), "matrix": [{"N": 1}, {"N": 2}], "parallelism": 1},
        {"name": "clone", "from_pod": "shop", "command": sh("ls -d /mesh")},
    ]
    result = succeeded(meshed.set(*jobs, defaults={"timeout": "3m"}))
    stdout = {name: job["stdout"] for name, job in result["jobs"].items()}
    assert stdout == {"migrate": "mesh on", "flaky": "second try", "matrix": "1\n2", "clone": "/mesh"}
    until(lambda: not meshed.list("pods", names.OURS), "the pods are gone")
    again = succeeded(meshed.set(*jobs))
    assert (again["changed"], again["jobs"]["migrate"]["outputs"]) == (False, 42)


def test_a_secret_that_comes_late_is_waited_for(bench):
    lines = []
    pending = in_background(
        bench.job, command=sh("echo $WORD"), env_from=[{"secretRef": {"name": "late"}}], lines=lines
    )
    shown(lines, "waiting (MissingObject)")
    bench.create("secrets", "late", stringData={"WORD": "arrived"})
    assert succeeded(pending.result())["stdout"] == "arrived"


def test_a_registry_that_answers_502_is_waited_for_until_start_timeout(lab, bench, monkeypatch):
    monkeypatch.setitem(startup.GRACE, startup.Outlook.LASTS_IF_REPEATED, 0)
    worker = lab.workers[0]
    lab.write(worker, "/run/bad-gateway.py", BAD_GATEWAY)
    lab.sh(worker, "systemd-run --collect --unit bad-gateway python3 /run/bad-gateway.py")
    try:
        until(lambda: lab.sh(worker, "ss -Hltn sport = 5502"), "the registry listens")
        there = {**ON_OUR_WORKERS, "nodeSelector": {"kubernetes.io/hostname": worker}}
        result = bench.job(image="127.0.0.1:5502/shop:1", pod_spec=there, start_timeout=20)
    finally:
        lab.sh(worker, "systemctl stop bad-gateway")
    failed(result, "start_timeout of 20 s", "502", "Check the registry")


def test_the_log_of_a_container_that_was_collected_is_a_warning(lab, bench):
    succeeded(bench.job(command="echo gone", wait=False))
    (job,) = until(lambda: bench.info(status="succeeded")["jobs"], "it has ended")
    container = bench.list("pods")[0]["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
    lab.sh(job["node"], f"rm -r /var/log/pods/{bench.namespace}_*; ctr -n k8s.io containers delete {container}")
    result = succeeded(bench.job(command="echo gone"))
    assert (result["stdout"], result["stdout_truncated"]) == ("", True)
    assert "could not be read" in result["warnings"][0]
