"""Labelling and tainting nodes, on the API tier."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from bench.api import kubectl, tasks
from bench.measure import ROUNDS, Samples, at_most, faster, peak_megabytes, within

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.modules.node_pool import MODULE
from support import until
from support.ansible import call

_values = (f"v{number}" for number in itertools.count())


def _pool(api, count):
    """The names of this many Ready nodes, adopted by a pool of their own."""
    names = [f"rack{count}-{number}" for number in range(count)]
    status = {"conditions": [{"type": "Ready", "status": "True"}], "nodeInfo": {"kubeletVersion": "v1.34.3"}}

    def create(name):
        api.cluster.create(
            path("nodes"), {"metadata": {"name": name, "labels": {"rack": str(count)}}, "status": status}
        )

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(create, names))
    result = call(MODULE, kubeconfig=str(api.kubeconfig), name=f"rack{count}", machines=names, size=count, adopt=True)
    assert not result.get("failed"), result
    # The controller manager annotates every new node, slowly, and would compete with the first trial.
    ttl = "node.alpha.kubernetes.io/ttl"
    until(lambda: all(ttl in node["metadata"].get("annotations", {}) for node in _nodes(api, count)), "it is done", 300)
    return names


def _nodes(api, count):
    return api.cluster.list(path("nodes"), labels=f"rack={count}").items


def _check(api, count, key, value):
    taint = {"key": key, "value": value, "effect": "NoSchedule"}
    marked = [
        node
        for node in _nodes(api, count)
        if node["metadata"]["labels"][key] == value and taint in node["spec"]["taints"]
    ]
    assert len(marked) == count


def _ours(api, count, value):
    pool = {"name": f"rack{count}", "labels": {"ours": value}, "taints": [f"ours={value}:NoSchedule"]}
    return tasks(api, {"muster.kube.node_pool": pool})


def hundred_nodes(api, _scratch):
    names, samples = _pool(api, 100), Samples()

    def with_k8s(value):
        nodes = [
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"k8s": value}}} for name in names
        ]
        taint = {"name": "{{ item }}", "taints": [{"key": "k8s", "value": value, "effect": "NoSchedule"}]}
        label = {"kubernetes.core.k8s": {"state": "patched", "definition": nodes}}
        tasks(api, label, {"kubernetes.core.k8s_taint": taint, "loop": names}).succeeds()

    def with_kubectl(value):
        kubectl(api, "label", "nodes", "--selector=rack=100", "--overwrite", f"kubectl={value}")
        kubectl(api, "taint", "nodes", "--selector=rack=100", "--overwrite", f"kubectl={value}:NoSchedule")

    contenders = {"k8s": with_k8s, "kubectl": with_kubectl, "ours": lambda value: _ours(api, 100, value).succeeds()}
    for _, (name, contender) in itertools.product(range(ROUNDS), contenders.items()):
        value = next(_values)
        with samples.timing(name):
            contender(value)
        _check(api, 100, name, value)
    work = "label and taint 100 nodes"
    yield faster(work, "`k8s` with a list, then a `k8s_taint` loop", samples["ours"], samples["k8s"], 30)
    yield within(work, "`kubectl label`, then `kubectl taint`", samples["ours"], samples["kubectl"], 1.5)


def thousand_nodes(api, _scratch):
    samples, peaks = Samples(), []
    for count in (100, 1000):
        _pool(api, count)
        for _ in range(ROUNDS):
            value = next(_values)
            with samples.timing(count):
                peaks.append(peak_megabytes(_ours(api, count, value)))
            _check(api, count, "ours", value)
    yield within("label and taint 1,000 nodes", "our own 100", samples[1000], samples[100], 12)
    yield at_most("label and taint 1,000 nodes", max(peaks), "MB on the controller", 300)
