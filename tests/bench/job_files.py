"""Files into a job and out again, on the lab."""

import filecmp
import json
import os
import shutil

from bench.measure import ROUNDS, Samples, at_most, peak_megabytes, play, within

from support.ansible import on_localhost
from support.lab import IMAGE

#: How many files, of how many bytes, and within how many times the peer's time.
SIZES = {"500 MB": (1, 500 * 10**6, 1.25), "10,000 small files": (10_000, 2000, 2)}
COPY = ["cp", "-r", "/src/.", "/out"]


def _ours(lab, source, dest):
    job = {"kubeconfig": str(lab.kubeconfig), "name": "copy", "image": IMAGE, "helper_image": IMAGE, "command": COPY}
    job |= {
        "files": [{"src": f"{source}/", "dest": "/src"}],
        "artifacts": [{"path": "/out", "dest": dest}],
        "rerun": True,
    }
    return play(on_localhost({"muster.kube.job": job}), env={"XDG_CACHE_HOME": dest.with_name("cache")})


def _kubectl(lab, source, dest):
    folders = ("src", "out")
    container = {"name": "main", "image": IMAGE, "command": ["sleep", "9999"]}
    container["volumeMounts"] = [{"name": name, "mountPath": f"/{name}"} for name in folders]
    spec = {"containers": [container], "volumes": [{"name": name, "emptyDir": {}} for name in folders]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "peer"}, "spec": spec}
    lab.kubectl("create", "--filename=-", stdin=json.dumps(pod))
    lab.kubectl("wait", "pod/peer", "--for=condition=Ready")
    lab.kubectl("cp", f"{source}/.", "peer:/src")
    lab.kubectl("exec", "peer", "--", *COPY)
    # Without this, a stream that ends early goes unnoticed.
    lab.kubectl("cp", "--retries=10", "peer:/out", dest)


def files(lab, scratch):
    lab.play(
        "muster.kube.pools",
        variables={"muster_pools": [{"name": "a", "machines": "workers", "size": 1}]},
        inventory=lab.spec.inventory,
    ).succeeds()
    samples, peak, dest = Samples(), 0, scratch / "out"
    for name, (count, size, target) in SIZES.items():
        source = scratch / str(count)
        source.mkdir()
        for number in range(count):
            (source / str(number)).write_bytes(os.urandom(size))
        for rival in ("kubectl", "ours") * ROUNDS:
            with samples.timing(f"{rival}, {name}"):
                if rival == "ours":
                    peak = max(peak, peak_megabytes(_ours(lab, source, dest)))
                else:
                    _kubectl(lab, source, dest)
            assert len(filecmp.cmpfiles(source, dest, os.listdir(source), shallow=False)[0]) == count
            shutil.rmtree(dest)
            lab.kubectl("delete", "jobs,pods", "--all", "--grace-period=1", "--cascade=foreground")
        work, peer = f"{name} into a job and out again", "a pod, with `kubectl cp` each way"
        yield within(work, peer, samples[f"ours, {name}"], samples[f"kubectl, {name}"], target)
    yield at_most("the same", peak, "MB on the controller", 200)
