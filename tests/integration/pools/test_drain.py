"""Drains, through the module's roll of a NoExecute taint."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._clock import parse_time
from ansible_collections.muster.kube.plugins.modules import node_pool
from support import until
from support.ansible import call
from support.eviction_webhook import eviction_webhook
from support.pool_cluster import LEASE
from support.pool_storage import Volumes, attachment, documented_account, mounting

TAINT = ["t:NoExecute"]
TOLERANT = {"tolerations": [{"key": "t", "operator": "Exists"}]}


@pytest.fixture(autouse=True)
def two_members(pool, nodes):
    pool(machines=nodes.add("a", "b"), size=2, adopt=True)


@pytest.fixture
def rolling(pool):
    """Starts the roll, and returns it once it prints the given words."""
    with ThreadPoolExecutor() as threads:

        def start(words, drain=None, lines=None, **options):
            lines = [] if lines is None else lines
            roll = threads.submit(pool, taints=TAINT, lines=lines, drain={"timeout": 90, **(drain or {})}, **options)
            until(lambda: words in "\n".join(lines) or roll.done(), words)
            assert words in "\n".join(lines), roll.result()
            return roll

        yield start


def test_a_drain_waits_for_a_job_and_a_budget_and_leaves_daemons_and_finished_pods(rolling, nodes, pods, cluster):
    daemon = pods.add_daemon("daemon", "a")
    for name, owner in (("job", "Job"), ("web", "ReplicaSet"), ("free", "ReplicaSet")):
        pods.add(name, "a", owner, **TOLERANT)
    budget = pods.protect("web")
    roll = rolling("/web to be let go (the disruption budget keep-web needs 1")
    assert (nodes.cordoned(), pods.names()) == (["a"], [daemon, "job", "web"])

    cluster.delete(budget)
    until(lambda: pods.names() == [daemon, "job"], "the pod is evicted")
    assert "t:NoExecute" not in nodes.taints("a") + nodes.taints("b")
    pods.set_phase("job", "Succeeded")
    assert roll.result()["plan"] == []
    assert (nodes.taints("a"), nodes.taints("b"), nodes.cordoned()) == (TAINT, TAINT, [])
    assert pods.names() == [daemon, "job"]


@pytest.mark.parametrize("cordoned", [[], ["a"]])
def test_a_budget_that_blocks_is_named_and_only_our_own_cordon_is_undone(pool, nodes, pods, cluster, cordoned):
    pods.add("web", "a")
    pods.protect("web")
    for name in cordoned:
        cluster.patch(path("nodes", name), {"spec": {"unschedulable": True}})
    result = pool(
        taints=TAINT, drain={"timeout": 1}, fails=f"{pods.namespace}/web to be let go (the disruption budget keep-web"
    )
    assert result["changed"]
    assert (nodes.cordoned(), nodes.taints("a"), nodes.taints("b"), pods.names()) == (cordoned, [], [], ["web"])
    assert not cluster.find(LEASE)


def test_bare_pods_and_empty_dir_data_are_refused_before_any_eviction_unless_allowed(pool, nodes, pods):
    pods.add("bare", "a", None, **TOLERANT)
    pods.add("scratch", "a", volumes=[{"name": "tmp", "emptyDir": {}}], **TOLERANT)
    pods.add("free", "a", **TOLERANT)
    pool(taints=TAINT, fails="/bare on a has no controller")
    pool(drain={"force": True}, fails="/scratch on a has emptyDir data")
    assert (nodes.cordoned(), len(pods.names())) == ([], 3)
    pool(drain={"delete_emptydir_data": True})
    assert pods.names() == []


def test_a_pod_is_waited_for_until_it_is_gone_and_its_namesake_elsewhere_is_not(rolling, pods, nodes):
    pods.add("web-0", "a", terminationGracePeriodSeconds=600)
    roll = rolling("/web-0 to terminate")
    assert nodes.cordoned() == ["a"]
    nodes.add("outside")
    pods.clear()
    pods.add("web-0", "outside")
    roll.result()
    assert pods.names() == ["web-0"]


def test_a_daemon_set_of_another_api_group_is_evicted(pool, pods):
    pods.add("advanced", "a", "DaemonSet", **TOLERANT)
    assert pods.get("advanced")["metadata"]["ownerReferences"][0]["apiVersion"] == "example.com/v1"
    pool(taints=TAINT)
    assert pods.names() == []


def test_an_evicted_pod_that_has_succeeded_is_waited_for_until_it_is_gone(rolling, pods, nodes, cluster):
    pods.add("db", "a", terminationGracePeriodSeconds=600)
    pods.edit("db", finalizers=["example.com/unmount"])
    lines = []
    roll = rolling("Wave 1", lines=lines)
    until(lambda: "deletionTimestamp" in pods.get("db")["metadata"], "the pod is evicted")
    # As its kubelet would.
    pods.set_phase("db", "Succeeded")
    cluster.request("DELETE", path("pods", "db", namespace=pods.namespace), query={"gracePeriodSeconds": 0})
    until(lambda: "example.com/unmount" in lines[-1] or roll.done(), "the drain has seen the finished pod")
    assert (roll.done(), nodes.taints("a")) == (False, [])
    pods.edit("db", finalizers=None)
    roll.result()


def attach(cluster, node, *, in_use=(), attached=()):
    status = {"volumesInUse": list(in_use), "volumesAttached": [{"name": name, "devicePath": ""} for name in attached]}
    cluster.patch(path("nodes", node, sub="status"), {"status": status})


@pytest.fixture
def volumes(cluster, namespace):
    with Volumes(cluster, namespace) as made:
        yield made


def test_volumes_are_waited_for_until_they_detach_except_those_of_pods_that_stay(
    rolling, pods, nodes, cluster, volumes, requests
):
    ours, theirs = attachment(volumes.bound("data")), attachment(volumes.bound("logs"))
    volumes.bound("shared", source={"nfs": {"server": "127.0.0.1", "path": "/"}})
    pods.add_daemon("shipper", "a", volumes=mounting("logs", "shared"))
    pods.add("db", "a", volumes=mounting("data"))
    attach(cluster, "a", in_use=[theirs], attached=[ours, theirs])
    roll = rolling(f"a: waiting for volume {ours} to detach")
    assert ("db" not in pods.names(), nodes.taints("a")) == (True, [])
    attach(cluster, "a", in_use=[theirs], attached=[theirs])
    roll.result()
    assert nodes.taints("a") == TAINT
    assert not {path("persistentvolumes"), path("persistentvolumeclaims")} & {url for _, url in requests}


def test_a_volume_that_never_detaches_stops_the_drain_unless_allowed(pool, nodes, cluster):
    attach(cluster, "a", in_use=[attachment("stuck")])
    result = pool(taints=TAINT, drain={"timeout": 1}, fails=f"waiting for volume {attachment('stuck')} to detach")
    assert "drain.skip_volumes_after" in result["msg"]
    assert (nodes.taints("a"), nodes.cordoned()) == ([], [])
    lines = []
    pool(drain={"timeout": 90, "skip_volumes_after": 1}, lines=lines)
    assert f"  a: going on with volume {attachment('stuck')} still attached" in lines


def test_a_node_that_is_not_ready_waits_for_neither_pods_nor_volumes(pool, nodes, pods, cluster):
    pods.add("db", "a", terminationGracePeriodSeconds=600)
    attach(cluster, "a", in_use=[attachment("stuck")])
    nodes.report("a", ready=False)
    pool(taints=TAINT, drain={"timeout": 5}, wait_for_pool_ready=False, upgrade_policy={"max_unavailable": 2})
    assert nodes.taints("a") == TAINT


def test_an_account_that_may_not_read_claims_counts_the_volumes_that_stay(api, pods, nodes, cluster, volumes):
    theirs = attachment(volumes.bound("logs"))
    pods.add_daemon("shipper", "a", volumes=mounting("logs"))
    lines = []
    with documented_account(api, without_storage=True) as kubeconfig:
        options = {"kubeconfig": str(kubeconfig), "name": "web", "taints": TAINT, "drain": {"timeout": 1}}
        attach(cluster, "a", attached=[theirs, attachment("other")])
        assert "to detach" in call(node_pool.MODULE, **options)["msg"]
        attach(cluster, "a", attached=[theirs])
        assert not call(node_pool.MODULE, lines=lines, **options).get("failed")
    assert f"a: may not read claim {pods.namespace}/logs" in "\n".join(lines)


def test_a_webhooks_denial_is_quoted_and_waited_for_whatever_its_code(rolling, pods, nodes, cluster, tmp_path):
    codes = (400, 403, 404, 409, 422, 429, 500)
    for code in codes:
        pods.add(f"db-{code}", "a", **TOLERANT)
    denials = {f"db-{code}": {"code": code, "message": f"moving\x1b[2J\n{code}"} for code in codes}
    with eviction_webhook(cluster, pods.namespace, tmp_path, denials):
        lines = []
        roll = rolling("/db-500 to be let go", lines=lines)
        for code in codes:
            quote = f'admission webhook "evictions.example.com" denied the request: moving [2J {code}'
            assert f"  a: waiting for pod {pods.namespace}/db-{code} to be let go ({quote})" in lines
        # The operator moves one pod itself, and lets the others go.
        cluster.delete(path("pods", "db-400", namespace=pods.namespace))
        until(lambda: "db-400" not in pods.names(), "the pod is gone")
        assert len(pods.names()) == len(codes) - 1
        denials.clear()
        roll.result()
    assert (pods.names(), nodes.taints("a")) == ([], TAINT)


def test_a_webhook_that_keeps_denying_or_is_down_is_named_in_the_error(pool, pods, cluster, tmp_path):
    pods.add("db", "a")
    with eviction_webhook(cluster, pods.namespace, tmp_path, {"db": {"message": "it is the primary"}}) as server:
        denied = pool(taints=TAINT, drain={"timeout": 1}, fails="denied the request: it is the primary")
        server.broken = True
        down = pool(fails='failed calling webhook "evictions.example.com"')
    assert ("Do what the denial asks" in denied["msg"], "Repair the webhook" in down["msg"]) == (True, True)
    assert "budget" not in denied["msg"] + down["msg"]


def test_a_missing_permission_to_evict_fails_at_once(api, pods, nodes):
    pods.add("web", "a")
    with documented_account(api, without=["pods/eviction"]) as kubeconfig:
        result = call(node_pool.MODULE, kubeconfig=str(kubeconfig), name="web", taints=TAINT, drain={"timeout": 20})
    assert "docs/rbac.md" in result["msg"]
    assert ("did not end" in result["msg"], nodes.cordoned()) == (False, [])


def test_a_pod_stuck_terminating_is_named_with_its_cause_and_can_be_skipped(pool, pods, nodes, cluster):
    pods.add("held", "a")
    pods.edit("held", finalizers=["example.com/backup"])
    pods.add("hung", "a", terminationGracePeriodSeconds=1)
    for name in ("held", "hung"):
        cluster.delete(path("pods", name, namespace=pods.namespace))
    until(lambda: cluster.now() > parse_time(pods.get("hung")["metadata"]["deletionTimestamp"]), "the grace is over")
    message = pool(taints=TAINT, drain={"timeout": 1}, fails="drain.skip_terminating_after")["msg"]
    assert "/held to terminate (its grace period is over, and it still has the finalizer example.com/backup)" in message
    assert "/hung to terminate (its grace period is over, and the kubelet has not confirmed" in message
    assert "budget" not in message

    lines = []
    pool(drain={"timeout": 90, "skip_terminating_after": 1}, lines=lines)
    assert f"  a: going on without pod {pods.namespace}/held, which is stuck in Terminating" in lines
    assert (nodes.taints("a"), pods.names()) == (TAINT, ["held", "hung"])
    pods.edit("held", finalizers=None)


def test_a_job_that_never_ends_is_named_and_can_be_evicted(pool, pods):
    pods.add("endless", "a", "Job", **TOLERANT)
    message = pool(taints=TAINT, drain={"timeout": 1}, fails="/endless to finish its Job")["msg"]
    assert ("drain.evict_jobs_after" in message, "budget" in message, pods.names()) == (True, False, ["endless"])
    assert pool(drain={"timeout": 90, "evict_jobs_after": "1s"})["pool"]["drain"]["evict_jobs_after"] == 1
    assert pods.names() == []
    assert not pool()["changed"]
    assert pool(drain={"evict_jobs_after": "never"})["pool"]["drain"]["evict_jobs_after"] == "never"


def test_a_pod_under_two_budgets_is_named_with_both(pool, pods, cluster):
    pods.add("web", "a")
    for name, app in (("first", "web"), ("second", "web"), ("unrelated", "db")):
        budget = {"metadata": {"name": name}, "spec": {"maxUnavailable": 1, "selector": {"matchLabels": {"app": app}}}}
        cluster.create(path("poddisruptionbudgets", namespace=pods.namespace), budget)
    result = pool(taints=TAINT, drain={"timeout": 1}, fails="more than one disruption budget: first, second)")
    assert ("narrow its selector" in result["msg"], "raise drain.timeout" in result["msg"]) == (True, False)


def test_a_node_that_breaks_during_the_roll_stops_the_next_wave(pool, rolling, nodes, pods):
    pool(machines=["a", "b", *nodes.add("c")], size=3, wait_timeout=1)
    pods.add("job", "a", "Job")
    roll = rolling("to finish its Job", fails="must keep 2 nodes available, and with c unavailable it cannot spare b")
    nodes.report("c", ready=False)
    pods.set_phase("job", "Succeeded")
    roll.result()
    assert (nodes.cordoned(), nodes.taints("b")) == ([], [])


def test_a_run_that_loses_the_lock_stops_and_touches_nothing_more(rolling, nodes, pods, cluster):
    pods.add("job", "a", "Job")
    roll = rolling("to finish its Job", fails="lost the lock on the pools (pid 7 on elsewhere has it now)")
    cluster.patch(LEASE, {"spec": {"holderIdentity": "elsewhere/7/0/0"}})
    roll.result()
    assert nodes.cordoned() == ["a"]
    assert cluster.find(LEASE)


def test_another_controllers_lock_holds_until_it_expires_or_is_forced(pool, cluster):
    def held(year):
        spec = {
            "holderIdentity": "elsewhere/7/0/0",
            "renewTime": f"{year}-01-01T00:00:00.000000Z",
            "leaseDurationSeconds": 9,
        }
        cluster.create(path("leases", namespace="muster-system"), {"metadata": {"name": "pools"}, "spec": spec})

    held(2999)
    assert not pool()["changed"]
    pool(tags=["a"], fails="locked by another run: pid 7 on elsewhere")
    assert pool(tags=["a"], force_unlock=True)["changed"]
    held(2001)
    assert pool(tags=["b"])["changed"]
    assert not cluster.find(LEASE)
