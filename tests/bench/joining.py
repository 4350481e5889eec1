"""Joining workers, on the lab."""

import re
import shutil
from pathlib import Path

from bench.measure import ROUNDS, Row, Samples, at_most, faster, play, within

from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from support import lab as harness

PING = [{"hosts": "workers", "gather_facts": False, "become": True, "tasks": [{"ansible.builtin.ping": {}}]}]


def _blank(lab, workers):
    lab.as_if_built_elsewhere()
    lab.forget_pools()
    lab.reset(*[name for name in lab.workers if name in workers or lab.node(name)])
    for name in workers:
        lab.sh(name, "systemctl is-system-running --wait")


def _ours(lab, scratch, workers, *args):
    pool = {"name": "bench", "machines": "workers", "size": len(workers), "labels": {"workload": "bench"}}
    inventory = lab.write_inventory(scratch / "hosts.yml", workers, muster_pools=[pool])
    return play("muster.kube.pools", *args, inventory=inventory).succeeds()


def _conventional(lab, scratch, workers):
    variables = {"staged": scratch, "binaries": packages.server(lab.spec.cache).bin}
    inventory = lab.write_inventory(scratch / "hosts.yml", workers)
    return play(Path(__file__).with_name("conventional.yml"), inventory=inventory, variables=variables).succeeds()


def _check_joined(lab, workers):
    for name in workers:
        node = lab.node(name)
        assert (harness.condition(node), node["metadata"]["labels"]["workload"]) == ("True", "bench")
        assert harness.IMAGE in lab.sh(name, "ctr --namespace k8s.io images list --quiet")


def join(lab, scratch):
    (scratch / "config.toml").write_text(harness.CONTAINERD_CONFIG)
    (scratch / "lab.conf").write_text(harness.CONTAINERD_DROP_IN)
    (scratch / "kubelet.service").write_text(harness.KUBELET_UNIT + harness.KUBEADM_DROP_IN)
    shutil.copytree(lab.spec.files, scratch / "images", ignore=shutil.ignore_patterns("cni"))
    samples, workers = Samples(), lab.workers[:3]
    for _ in range(ROUNDS):
        for name, run in (("conventional", _conventional), ("ours", _ours)):
            _blank(lab, workers)
            with samples.timing(f"{name} joins"):
                run(lab, scratch, workers)
            _check_joined(lab, workers)
            with samples.timing(f"{name} again"):
                assert run(lab, scratch, workers).changed == 0
        with samples.timing("ping"):
            play(PING, inventory=scratch / "hosts.yml").succeeds()
    # Every command that Ansible sends to a host is logged at this verbosity, and a module run is one of them.
    log = _ours(lab, scratch, workers, "-vvv").output
    runs = max(len(re.findall(rf"<{re.escape(lab.address(name))}> SSH: EXEC .*python", log)) for name in workers)
    assert runs, "no module run was recognised in the log"
    peer = "a conventional playbook with `kubeadm join`"
    yield faster("join 3 blank workers", peer, samples["ours joins"], samples["conventional joins"], 4)
    yield faster("the same, nothing to change", "the same", samples["ours again"], samples["conventional again"], 10)
    ping = "a playbook that only pings them"
    yield Row(
        "the same, nothing to change", ping, f"{samples['ours again']:.1f} s, {samples['ping']:.1f} s", "", "", True
    )
    yield at_most("the same, nothing to change", runs, "module runs per host", 4)


def join_ten(lab, scratch):
    samples = Samples()
    assert len(lab.workers) >= 10
    for _ in range(ROUNDS):
        for count in (1, 10):
            _blank(lab, lab.workers[:count])
            with samples.timing(count):
                _ours(lab, scratch, lab.workers[:count])
            _check_joined(lab, lab.workers[:count])
    yield within("join 10 workers, per worker", "our own 1 worker", samples[10] / 10, samples[1], 1)
