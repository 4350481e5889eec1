"""What a wave costs the controller, on the API tier."""

import os
import statistics
from pathlib import Path

import yaml
from bench.measure import ROUNDS, play, within

from support.pool_cluster import Nodes

HOSTS = 2000
#: The CPU time is read as the first of these waves starts, and again as the last does.
FIRST, LAST = 2, 14


def _cpu_seconds(pid):
    """Of the process and of the workers that it has reaped."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def _cpu_per_wave(api, scratch, size, number):
    pool = {"name": "bench", "machines": f"racks[0:{size - 1}]", "size": size, "adopt": True}
    variables = {
        "muster_kubeconfig": str(api.kubeconfig),
        "muster_pools": [pool | {"taints": [f"t{number}:NoExecute"]}],
    }
    hosts = dict.fromkeys(f"n{each:04}" for each in range(HOSTS))
    (scratch / "hosts.yml").write_text(
        yaml.safe_dump({"all": {"vars": variables, "children": {"racks": {"hosts": hosts}}}})
    )
    run, readings = play("muster.kube.pools", inventory=scratch / "hosts.yml"), []
    try:
        for wave in (FIRST, LAST):
            run.wait_for(f"Wave {wave} of ", 900)
            readings.append(_cpu_seconds(run.process.pid))
    finally:
        run.kill()
    seconds = (readings[1] - readings[0]) / (LAST - FIRST)
    print(f"  a pool of {size}: {seconds:.2f} s of CPU a wave", flush=True)
    return seconds


def wave(api, scratch):
    nodes, medians = Nodes(api.cluster), {}
    for size in (30, HOSTS):
        nodes.clear()
        nodes.add(*(f"n{each:04}" for each in range(size)))
        medians[size] = statistics.median(_cpu_per_wave(api, scratch, size, number) for number in range(ROUNDS))
    work = "CPU for a one-node wave in a pool of 2,000"
    yield within(work, "our own in a pool of 30", medians[HOSTS], medians[30], 2)
