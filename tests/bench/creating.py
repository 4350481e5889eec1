"""Pools that create their machines, on the lab."""

import json
import shutil

from bench.measure import ROUNDS, SETTINGS, Samples, within

from ansible_collections.muster.kube.plugins.module_utils._lab import inventory, machines, on_demand
from support import ROOT, until
from support.cluster_site import ClusterSite
from support.lab import IMAGE

#: What the hook of `create_five` waits. A cloud takes longer, which would only bring the two times closer.
HOOK_WAIT = 10
HOOKS = {hook: f"hooks/lab/{hook}.yml" for hook in on_demand.HOOKS}
POOL = {"name": "bench", "machine": {}, "hooks": HOOKS}


def _site(lab, scratch):
    site = ClusterSite(type(lab)(ours=True), scratch)
    shutil.copytree(ROOT / "examples/machines-on-demand/hooks", scratch / "hooks")
    site.declare(control_plane={"schedulable": True})
    site.run().succeeds()
    return site


def _run(site, playbook, pool):
    return site.run(f"muster.kube.{playbook}", env=SETTINGS, muster_pools=[pool])


def _remove(site):
    _run(site, "pools", {"name": "bench", "state": "absent"}).succeeds()


def wake(lab, scratch):
    site, samples, worker = _site(lab, scratch), Samples(), lab.spec.worker(1)
    pod = {"nodeSelector": {"muster.kube/pool": "bench"}, "restartPolicy": "Never"}
    pod["containers"] = [{"name": "main", "image": IMAGE, "command": ["echo", "awake"]}]
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "wake"}, "spec": {"template": {"spec": pod}}}
    (scratch / "job.json").write_text(json.dumps(job))
    for _ in range(ROUNDS):
        machines.remove(lab.spec, [worker])
        with samples.timing("start"):
            machines.start(lab.spec, [worker], lab.spec.suite)
        with samples.timing("join"):
            _run(site, "pools", {"name": "bench", "machines": worker.name, "size": 1}).succeeds()
        _remove(site)

        _run(site, "pools", POOL | {"size": 0, "max_size": 1, "autoscaling": True}).succeeds()
        with samples.timing("ours"):
            site.kubectl("create", f"--filename={scratch / 'job.json'}")
            reconciling = _run(site, "reconcile", POOL | {"size": 0})
            site.kubectl("wait", "job/wake", "--for=jsonpath={.status.succeeded}=1", "--timeout=110s")
            until(lambda: "awake" in site.kubectl("logs", "job/wake", check=False), "the job has printed")
        reconciling.succeeds()
        site.kubectl("delete", "job/wake")
        _remove(site)
    floor = samples["start"] + samples["join"]
    yield within("a job wakes a pool of none", "the machine's start, and a plain join", samples["ours"], floor, 1.5)


def create_five(lab, scratch):
    """The hook waits, and then hands out one of the lab's running workers."""
    site, samples, taken = _site(lab, scratch), Samples(), scratch / "taken"
    shared = inventory.build(lab.spec)["all"]["children"]["workers"]["vars"]
    site.variables["blank"] = [shared | inventory.variables_of(each) for each in lab.spec.workers]
    own = f"{taken}/{{{{ muster_step.node }}}}"
    files = f"query('file', *query('fileglob', '{taken}/*'))"
    hooks = {
        "create": [
            {"command": f"sleep {HOOK_WAIT}"},
            {"set_fact": {"muster_machine": "{{ blank[ansible_play_batch.index(inventory_hostname)] }}"}},
            {"copy": {"dest": own, "content": "{{ {muster_step.node: muster_machine} | to_json }}"}},
        ],
        "destroy": [{"file": {"path": own, "state": "absent"}}],
        "list": [{"set_fact": {"muster_machines": f"{{{{ {files} | map('from_json') | combine }}}}"}}],
    }
    taken.mkdir()
    for hook, tasks in hooks.items():
        (scratch / HOOKS[hook]).write_text(json.dumps(tasks))
    for _ in range(ROUNDS):
        for count in (1, 5):
            with samples.timing(count):
                _run(site, "pools", POOL | {"size": count}).succeeds()
            assert len(site.ready_nodes()) == count + 1
            _remove(site)
            site.lab.reset(*lab.workers[:count])
    yield within(
        f"create and join 5 machines, with a hook that waits {HOOK_WAIT} s", "1 machine", samples[5], samples[1], 2
    )
