import random
import string
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import JSON_PATCH, Cluster, path
from ansible_collections.muster.kube.plugins.module_utils._cluster.placement import find_placement, record_placement
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._pool.options.table import POOL
from ansible_collections.muster.kube.plugins.modules import node_pool_info
from support import until
from support.ansible import call
from support.api_tier import EARLIER, RELEASE
from support.pool_cluster import LEASE, MADE_HERE

RECORD = path("configmaps", "pool-web", namespace="muster-system")
THEIRS = {"key": "theirs", "effect": "NoSchedule"}


def writes(requests):
    return [request for request in requests if request[0] != "GET"]


def test_blank_machines_are_set_aside_planned_and_not_waited_for(pool, nodes):
    made = pool(machines=["B", "a", "c"], size=2, labels={"x": "y"})
    assert made["changed"]
    assert [(step["wave"], step["verb"], step["node"]) for step in made["plan"]] == [(1, "join", "a"), (1, "join", "b")]
    assert set(made["pool"]) == {
        *POOL.options,
        "provider",
        "id",
        "status",
        "current_size",
        "switched_off",
        "created_at",
        "updated_at",
        "nodes",
    }
    assert (made["pool"]["status"], made["pool"]["current_size"]) == ("scaling", 0)
    assert pool(machines=["c", "a", "B"]) == made | {"changed": False, "diff": pool()["diff"]}
    pool("other", machines=["a", "b", "c"], size=2, fails="needs 1 more. Passed over: a, b: in pool 'web'")

    nodes.add("a", "b")
    joined = pool()
    assert (joined["pool"]["status"], joined["plan"]) == ("ready", [])
    assert nodes["a"].labels["x"] == "y"
    assert [step["verb"] for step in pool(kubelet_args={"maxPods": 9})["plan"]] == ["update", "update"]
    assert [step["verb"] for step in pool(version=EARLIER)["plan"]] == ["drain", "drain"]
    assert [step["verb"] for step in pool(state="absent")["plan"]] == ["retire", "retire"]


def test_labels_and_taints_follow_the_pool_both_ways_and_other_peoples_stay(pool, nodes, cluster):
    nodes.add("a", labels={"had": "before"}, taints=[THEIRS])
    nodes.add("impostor", labels={"muster.kube/pool": "web"})
    pool(machines=["a"], size=1, fails="already in the cluster (set adopt or takeover)")
    made = pool(machines=["a"], size=1, adopt=True, labels={"x": 1, "had": "before"}, taints=["t=1:NoSchedule"])
    assert [node["name"] for node in made["pool"]["nodes"]] == ["a"]
    assert nodes.taints("a") == ["t=1:NoSchedule", "theirs:NoSchedule"]

    pool(labels={"y": True}, taints=["t=2:NoSchedule"], startup_taints=["booting:NoSchedule"])
    assert nodes["a"].labels == {MADE_HERE: "", "had": "before", "y": "true", "muster.kube/pool": "web"}
    assert nodes.taints("a") == ["t=2:NoSchedule", "theirs:NoSchedule"]
    assert [str(taint) for taint in find_placement(cluster, "web", "pool")] == ["t=2:NoSchedule"]

    cluster.patch(path("nodes", "a"), {"metadata": {"labels": {"y": None, "x": "1"}}})
    assert "labels or taints differ: a" in pool()["diff"]["before"]
    assert pool(state="absent")["pool"] is None
    assert nodes["a"].labels == {MADE_HERE: "", "had": "before", "x": "1"}
    assert (nodes.taints("a"), nodes.cordoned()) == (["theirs:NoSchedule"], [])
    assert not cluster.find(RECORD)
    assert not cluster.find(LEASE)
    assert not pool(state="absent")["changed"]


def test_check_mode_reports_and_writes_nothing(pool, nodes, requests):
    result = pool(machines=nodes.add("a"), size=1, adopt=True, taints=["t:NoExecute"], check_mode=True)
    assert result["changed"]
    assert "member: a" in result["diff"]["after"]
    assert [step["verb"] for step in result["plan"]] == ["drain"]
    assert writes(requests) == []


@pytest.mark.parametrize(
    ("bad", "words"),
    [({"version": "1.99"}, "cannot work with an API server"), ({"kubelet_config": {"maxPod": 9}}, "'maxPods'?")],
)
def test_what_no_kubelet_could_run_with_is_not_stored(pool, requests, bad, words):
    pool(machines=["a"], size=1, fails=words, **bad)
    assert writes(requests) == []


def test_it_waits_for_members_to_be_ready_and_names_those_that_are_not(pool, nodes):
    pool(machines=nodes.add("a", ready=False), size=1, adopt=True, wait_timeout=1, fails="a NotReady")
    assert pool(wait_for_pool_ready=False)["pool"]["status"] == "warning"
    lines = []
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(pool, wait_for_pool_ready=True, wait_timeout=90, lines=lines)
        until(lambda: lines, "it waits")
        nodes.report("a")
        assert waiting.result()["pool"]["status"] == "ready"


@pytest.mark.full
def test_a_thousand_nodes_are_marked_in_parallel_among_other_writers_and_a_rerun_only_reads(
    pool, nodes, cluster, requests, monkeypatch
):
    names = nodes.add(*(f"n{number:04}" for number in range(1000)), taints=[THEIRS])
    pool(machines=names[:3], size=3, adopt=True, labels={"old": "x"}, taints=["old:NoSchedule"])
    contested, meeting, together, patch = set(names[::50]), set(names[1:5]), threading.Barrier(4), Cluster.patch

    def patch_after_someone_else(self, url_path, body, **options):
        name = url_path.rpartition("/")[2]
        if name in meeting:
            meeting.remove(name)
            together.wait(60)
        if name in contested:
            contested.remove(name)
            late = [{"op": "add", "path": "/spec/taints/-", "value": THEIRS | {"key": "late"}}]
            patch(cluster, url_path, late, kind=JSON_PATCH)
        return patch(self, url_path, body, **options)

    monkeypatch.setattr(Cluster, "patch", patch_after_someone_else)
    requests.clear()
    pool(machines=names, size=1000, labels={"new": "x"}, taints=["new:NoSchedule"])
    # One patch a node, and one more after each conflict. The controller manager causes some of its own.
    counts = Counter(method for method, url in requests if url.startswith(path("nodes") + "/"))
    assert counts["PATCH"] - counts["GET"] == 1000
    assert counts["GET"] >= 20
    for name, node in nodes.all().items():
        assert node.labels == {MADE_HERE: "", "new": "x", "muster.kube/pool": "web"}
        assert {taint.key for taint in node.taints} == {"theirs", "new"} | ({"late"} if name in names[::50] else set())

    requests.clear()
    assert not pool(machines=names, size=1000, labels={"new": "x"}, taints=["new:NoSchedule"])["changed"]
    assert writes(requests) == []
    assert len([url for _, url in requests if url != path("nodes")]) == 2
    assert len(requests) <= 2 + 3


def random_names(seed, length):
    letters = random.Random(seed)
    return ["".join(letters.choices(string.ascii_lowercase + string.digits, k=length)) for _ in range(5000)]


def test_the_record_holds_five_thousand_members_with_the_longest_names(pool):
    names = random_names(1, 253)
    pool(machines=names, size=5000)
    assert [node["name"] for node in pool()["pool"]["nodes"]] == sorted(names)


def test_a_pool_that_the_record_cannot_hold_is_refused_before_anything_is_written(pool, requests):
    machines = [
        {"name": name, "failure_domain": rack}
        for name, rack in zip(random_names(1, 253), random_names(2, 99), strict=True)
    ]
    pool(machines=machines, size=1, fails="Split the pool")
    assert writes(requests) == []


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        ({"data": {"format": "99"}}, "has format 99"),
        ({"data": {"format": None}}, "is damaged"),
        ({"data": {"options": "{"}}, "is damaged"),
        ({"data": {"options": '{"name": "web", "size": "many"}'}}, "is damaged"),
        ({"data": {"notes": "[]"}}, "is damaged"),
        ({"binaryData": {"machines.json.gz": "H4sIAAAA"}}, "is damaged"),
        ({"binaryData": None}, "is damaged"),
    ],
)
def test_a_newer_or_damaged_record_is_refused_and_left_as_it_is(pool, cluster, requests, damage, words):
    pool(machines=["a"], size=1)
    cluster.patch(RECORD, damage)
    requests.clear()
    pool(size=1, fails=words)
    pool(state="absent", fails=words)
    pool("other", machines=["a"], size=1, fails=words)
    assert writes(requests) == []


def test_the_info_module_finds_pools_by_name_and_tags(pool, nodes, api):
    def info(**options):
        return call(node_pool_info.MODULE, kubeconfig=str(api.kubeconfig), **options)

    web = pool(machines=nodes.add("a"), size=1, adopt=True, tags=["x", "y"])["pool"]
    pool("Big_Ones", machines=["b"], size=0, tags="y")
    assert info(name="web")["pools"] == [web]
    assert info(tags=["y"], query="[].name")["result"] == ["Big_Ones", "web"]
    assert info(tags=["x", "y"], query="[].nodes[].addresses[]")["result"] == ["127.0.0.1"]
    assert info(name="none")["pools"] == []


def test_a_name_belongs_to_one_provider_and_an_unknown_one_lists_the_known(pool, cluster):
    def record(name, present=True):
        return record_placement(cluster, name, (), provider="kapsule", present=present, check_mode=False)

    pool(machines=["a"], size=0)
    assert (record("cloud"), record("cloud"), record("web", present=False)) == (True, False, False)
    pool("cloud", size=0, fails="already exists with the provider kapsule")
    with pytest.raises(InputError, match="pools are: cloud, web"):
        find_placement(cluster, "wbe", "pool")


def test_the_host_name_label_is_never_shared_and_never_lost(pool, nodes):
    label = "kubernetes.io/hostname"
    for name in ("a", "b"):
        nodes.add(name, labels={label: name})
    pool(machines=["a", "b"], size=2, adopt=True, labels={label: "x"}, fails="tells nodes apart")
    pool(machines=["a"], size=1, adopt=True, labels={label: "x"})
    assert nodes["a"].labels[label] == "x"
    pool(labels={})
    assert nodes["a"].labels[label] == "a"
    assert not pool(labels={})["changed"]


def test_the_version_cluster_is_the_api_servers(pool, nodes):
    assert pool(machines=["a"], size=1, version="Cluster")["pool"]["version"] == RELEASE
    assert not pool(version="cluster")["changed"]


def test_a_credential_in_a_seed_images_url_is_refused_before_it_is_stored(pool, nodes, cluster):
    options = {"machines": nodes.add("a"), "size": 1, "adopt": True}
    for url in ("https://me:hunter2@127.0.0.1/a.tar", "https://127.0.0.1/a.tar?v=1&X-Amz-Signature=hunter2"):
        result = pool(**options, seed_images=[{"src": url}], fails="seed_images[0]: has a credential")
        assert "hunter2" not in str(result)
    assert pool(**options, seed_images=["https://127.0.0.1/a@2.tar?ref=main"])["changed"]
