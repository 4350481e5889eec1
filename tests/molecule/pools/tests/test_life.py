"""The pools of converge: steady on workers A and B, and surging on C and D."""

import time

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.api_tier import free_ports
from support.lab import IMAGE

UPGRADE = {"version": "1.34"}
HEALING = {"autohealing": True, "healing": {"restart_after": 1, "replace_after": 2}}
ON_THE_HOST = "Install containerd, CNI plugins, images and the kubelet"


def no_ssh():
    return {"ansible_host": "127.0.0.1", "ansible_port": free_ports(1)[0]}


def a_pool_grows_and_only_the_newcomer_gets_the_startup_taint(site, lab):
    a, b, _, _ = lab.workers
    started = site.kubelet_start(a)
    site.pools["steady"] |= {
        "size": 2,
        "labels": {"node-role.kubernetes.io/ci": ""},
        "startup_taints": ["new:NoSchedule"],
    }
    assert "skipping: [" not in site.start().succeeds().output

    assert site.members("steady") == {a: "ready", b: "ready"}
    nodes = site.nodes()
    assert all("node-role.kubernetes.io/ci" in nodes[name].labels for name in (a, b))
    assert [{taint.key for taint in nodes[name].taints} & {"life", "new"} for name in (a, b)] == [
        {"life"},
        {"life", "new"},
    ]
    assert site.kubelet_start(a) == started
    lab.kubectl("taint", "node", b, "new-")


def a_budget_that_blocks_stops_the_roll_is_named_and_leaves_the_node_in_service(site, lab, workloads):
    a, b, _, _ = lab.workers
    lab.kubectl("cordon", b)
    workloads.deploy("steady", 2)
    workloads.deploy("surging", 2)
    workloads.keep("steady", 2)
    serving = workloads.await_serving("steady", 2)
    lab.kubectl("uncordon", b)

    run = site.start(once={"steady": UPGRADE | {"drain": {"timeout": 3}}})
    run.fails(f"The drain of {a} did not end", "disruption budget keep-steady", min(serving))
    assert "Wave 2" not in run.output
    assert workloads.serving("steady") == serving
    assert [site.nodes()[name].version for name in (a, b)] == ["v1.33.4"] * 2
    site.assert_nothing_left_over()


def a_host_that_is_lost_after_its_drain_stops_the_roll_and_is_uncordoned(site, lab, workloads, tmp_path):
    a = lab.workers[0]
    port = tmp_path / "port"
    port.write_text("22")
    run = site.start(once={"steady": UPGRADE}, host_vars={a: {"ansible_port": f"{{{{ lookup('file', '{port}') }}}}"}})
    try:
        run.wait_for("disruption budget keep-steady")
    finally:
        port.write_text(str(free_ports(1)[0]))
        workloads.keep("steady", 1)
    run.fails(f"could not update {a}")
    assert "Wave 2" not in run.output
    assert site.nodes()[a].version == "v1.33.4"
    site.assert_nothing_left_over()


def upgrades_in_place_and_by_surge_keep_their_budgets_though_killed(site, lab, workloads):
    a, b, c, d = lab.workers
    for pool in ("steady", "surging"):
        workloads.keep(pool, 1)
        workloads.await_serving(pool, 2)
        site.pools[pool] |= UPGRADE

    def measure():
        available = {name for name, node in site.nodes().items() if node.available}
        pods = [len(workloads.serving(pool)) for pool in ("steady", "surging")]
        return (*pods, len(available & {a, b}), len(available & {c, d}))

    with workloads.watched(measure) as samples:
        killed = site.start()
        try:
            until(
                lambda: ON_THE_HOST in killed.output.partition(f"drain {b}")[2] or killed.rc is not None,
                f"{b} is changing",
                400,
            )
            assert killed.rc is None, killed.output
        finally:
            killed.kill()
        site.start().succeeds()

    assert min(map(min, samples)) >= 1
    assert (site.members("steady"), site.members("surging")) == ({a: "ready", b: "ready"}, {d: "ready"})
    assert {node.version for node in site.nodes().values()} == {"v1.34.3"}
    assert "new" not in {taint.key for taint in site.nodes()[b].taints}
    site.assert_clean_spare(c)
    site.assert_nothing_left_over()


def a_config_and_a_role_variable_roll_with_no_drain_and_an_unreachable_member_fails_the_run(site, lab, workloads):
    a, b, _, d = lab.workers
    serving = workloads.await_serving("steady", 2)
    site.pools["steady"]["kubelet_config"] = {"maxPods": 42}
    site.host_vars[b]["kubelet_serving_certificate"] = "cluster"
    foreseen = site.start("pools", "--check", "--diff").succeeds().output
    assert (foreseen.count("+maxPods: 42"), foreseen.count("+serverTLSBootstrap: true")) == (2, 1)
    site.start(host_vars={d: no_ssh()}).fails(f"left: update {b}", f"member {d}: unreachable")

    assert [site.configz(name)["maxPods"] for name in (a, b)] == [42, 42]
    assert site.configz(b)["serverTLSBootstrap"]
    assert workloads.serving("steady") == serving
    assert site.members("surging") == {d: "ready"}
    site.assert_nothing_left_over()


def the_reconciler_heals_a_stopped_kubelet_and_replaces_a_dead_machine(site, lab):
    a, b, c, d = lab.workers
    for pool in site.pools.values():
        pool.update(HEALING)
    site.start().succeeds()
    lab.sh(a, "systemctl stop kubelet")
    lab.stop(d)

    def overdue(node):
        return not node.ready and time.time() - node.since > HEALING["healing"]["replace_after"]

    until(lambda: all(overdue(site.nodes()[name]) for name in (a, d)), "both have been NotReady for long enough", 180)

    # The inventory is stale, and refused ssh is quicker to find out than a silent address.
    stale = {"steady": {"size": 1, "kubelet_config": {}}}
    run = site.start("reconcile", once=stale, host_vars={d: no_ssh()}).succeeds()
    assert f"heal {a}" in run.output
    assert (site.members("steady"), site.members("surging")) == ({a: "ready", b: "ready"}, {c: "ready", d: "deleting"})
    assert site.configz(a)["maxPods"] == 42
    assert site.nodes()[d].cordoned


def shrinking_drains_and_leaves_a_clean_spare_as_does_a_dead_machines_return(site, lab, workloads):
    a, b, c, d = lab.workers
    lab.start(d)
    lab.await_ready(d)
    lab.kubectl("cordon", a)
    lab.kubectl("delete", "pods", "--namespace", workloads.namespace, f"--field-selector=spec.nodeName={a}")
    assert set(workloads.await_serving("steady", 2).values()) == {b}
    lab.kubectl("uncordon", a)
    site.pools["steady"]["size"] = 1
    with workloads.watched(lambda: len(workloads.serving("steady"))) as samples:
        site.start().succeeds()

    assert min(samples) >= 1
    assert set(workloads.await_serving("steady", 2).values()) == {a}
    assert (site.members("steady"), site.members("surging")) == ({a: "ready"}, {c: "ready"})
    site.assert_clean_spare(b)
    site.assert_clean_spare(d)


def an_empty_autoscaling_pool_grows_for_a_job_and_for_a_pending_pod_and_shrinks_back(site, lab, workloads):
    _, b, _, _ = lab.workers
    site.pools["burst"] = {
        "name": "burst",
        "machines": b,
        "size": 0,
        "max_size": 1,
        "autoscaling": True,
        "scale_down": {"after": 0},
        "taints": ["life=burst:NoSchedule"],
    }
    job = {"name": "burst", "pool": "burst", "image": IMAGE, "command": ["sh", "-c", "echo ran on $MUSTER_POOL"]}
    lab.kubectl("delete", "jobs", "--namespace=default", "--selector=muster.kube/pool=burst")
    assert "ran on burst" in site.start("site", muster_jobs=[job]).succeeds().output
    assert site.members("burst") == {b: "ready"}

    site.start("site", muster_jobs=[job]).succeeds()
    assert site.members("burst") == {}
    site.assert_clean_spare(b)

    workloads.deploy("burst", 1)
    pending = path("pods", namespace=workloads.namespace)
    until(lambda: "Unschedulable" in str(lab.cluster.list(pending, labels="app=burst").items), "the pod is pending")
    site.start("reconcile").succeeds()
    assert list(workloads.await_serving("burst", 1).values()) == [b]
    lab.kubectl("delete", "jobs", "--namespace=default", "--selector=muster.kube/pool=burst")


def state_absent_leaves_clean_spares_and_no_record(site, lab, workloads):
    for pool in ("steady", "surging", "burst"):
        workloads.remove(pool)
    site.pools = {name: {"name": name, "state": "absent"} for name in site.pools}
    site.start().succeeds()

    for name in lab.workers:
        site.assert_clean_spare(name)
    assert site.nodes() == {}
    assert not any(
        lab.cluster.find(path("configmaps", f"pool-{name}", namespace="muster-system")) for name in site.pools
    )
    site.assert_nothing_left_over()


@pytest.mark.timeout(1800)
def test_two_pools_grow_roll_heal_shrink_and_go(site, lab, workloads, tmp_path):
    a_pool_grows_and_only_the_newcomer_gets_the_startup_taint(site, lab)
    a_budget_that_blocks_stops_the_roll_is_named_and_leaves_the_node_in_service(site, lab, workloads)
    a_host_that_is_lost_after_its_drain_stops_the_roll_and_is_uncordoned(site, lab, workloads, tmp_path)
    upgrades_in_place_and_by_surge_keep_their_budgets_though_killed(site, lab, workloads)
    a_config_and_a_role_variable_roll_with_no_drain_and_an_unreachable_member_fails_the_run(site, lab, workloads)
    the_reconciler_heals_a_stopped_kubelet_and_replaces_a_dead_machine(site, lab)
    shrinking_drains_and_leaves_a_clean_spare_as_does_a_dead_machines_return(site, lab, workloads)
    an_empty_autoscaling_pool_grows_for_a_job_and_for_a_pending_pod_and_shrinks_back(site, lab, workloads)
    state_absent_leaves_clean_spares_and_no_record(site, lab, workloads)


@pytest.mark.full
def test_a_machine_changes_pool_in_one_run_and_needs_no_kubeconfig_of_its_own(site, lab):
    b = lab.workers[1]
    site.pools["burst"] = {"name": "burst", "machines": b, "size": 1, "taints": ["life=burst:NoSchedule"]}
    site.start().succeeds()
    site.pools["burst"]["state"] = "absent"
    site.pools["heir"] = {"name": "heir", "machines": b, "size": 1, "taints": ["life=heir:NoSchedule"]}
    site.start(kubeconfig_on_localhost=True).succeeds()
    assert (site.members("burst"), site.members("heir")) == ({}, {b: "ready"})
    assert [str(taint) for taint in site.nodes()[b].taints if taint.key == "life"] == ["life=heir:NoSchedule"]


@pytest.mark.full
def test_a_worker_that_kubeadm_joined_is_adopted_untouched_and_can_be_taken_over(site, lab):
    d = lab.workers[3]
    lab.kubeadm_join(d)
    started = site.kubelet_start(d)
    site.pools["legacy"] = {"name": "legacy", "machines": d, "size": 1, "adopt": True, "taints": ["life=old:NoExecute"]}
    site.start(host_vars={d: no_ssh()}).succeeds()
    assert site.members("legacy") == {d: "ready"}
    assert "life=old:NoExecute" in map(str, site.nodes()[d].taints)
    assert site.kubelet_start(d) == started
    assert lab.sh(d, "ls /var/lib/muster", check=False) == ""

    bad = {"takeover": True, "kubelet_config": {"resolvConf": "/no/such"}, "wait_timeout": 8}
    site.start(once={"legacy": bad}).fails(f"could not update {d}", "The change was rolled back")
    assert lab.sh(d, "readlink /proc/$(pgrep -x kubelet)/exe") == "/usr/bin/kubelet"
    assert site.nodes()[d].available

    site.pools["legacy"] |= {"takeover": True, "kubelet_config": {"maxPods": 33}}
    assert f"drain {d} in legacy (takeover)" in site.start().succeeds().output
    assert site.configz(d)["maxPods"] == 33
    assert "legacy" in site.start("status").succeeds().output
