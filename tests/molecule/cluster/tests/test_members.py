"""Growing, shrinking, replacing and healing, each under a client that keeps writing."""

import os
import time

import pytest
import yaml

from support import SHUT_WINDOW, until
from support.cluster_site import api_server_flags
from support.writer import Writer

pytestmark = pytest.mark.full

A, B, C, D, E = "control-plane", "control-plane-2", "control-plane-3", "worker-3", "worker-2"
HOOKS = ("before_drain", "after_drain", "before_uncordon", "after_uncordon", "check", "on_failure")


@pytest.fixture(autouse=True)
def writer(site):
    site.declare(control_plane={"machines": [A, B, C, D], "size": 1}, encrypt_secrets=False)
    site.variables["muster_pools"] = [{"name": "general", "machines": "worker-1", "size": 1}]
    site.run().succeeds()
    with Writer(site) as writer:
        yield writer


def hooks(site, failing=""):
    """Returns a function that gives the calls since the last time."""
    log = site.directory / "hooks.log"
    log.write_text("")
    for name in HOOKS:
        line = f"{name} {{{{ muster_step.action }}}} {{{{ inventory_hostname }}}}"
        tasks = [{"shell": f"echo {line} >> {log}", "delegate_to": "localhost"}]
        fails = [{"fail": {"msg": "storage is unwell"}, "when": "muster_step.action != 'rollback'"}]
        (site.directory / f"{name}.yml").write_text(yaml.safe_dump(tasks + (fails if name == failing else [])))
    site.declare(
        control_plane={"hooks": {name: f"{name}.yml" for name in HOOKS}, "wait_timeout": 5 if failing else 120}
    )
    return lambda: log.read_text().splitlines()


def one_grows_to_three_after_a_backup_though_it_is_killed(site):
    worker = site.fingerprint(["worker-1"])
    site.declare(control_plane={"size": 3})
    plan = site.run("muster.kube.site", "--check").succeeds().output
    assert (f"list the control-plane hosts anew in {site.kubeconfig}" in plan, "point " in plan) == (True, False)
    site.finished_after_a_kill("Start the API server")
    assert site.etcd_members(C) == [A, B, C]
    assert site.backups()
    assert site.fingerprint(["worker-1"]) == worker
    assert site.run().succeeds().changed == 0


def encryption_starts_with_no_secret_ever_unreadable(site):
    lab = site.lab
    site.kubectl("create", "secret", "generic", "early", "--from-literal=word=swordfish")
    site.declare(encrypt_secrets=True)
    run, number = site.run(), 0
    while run.rc is None:
        number += 1
        servers = [f"--server=https://{lab.address(host)}:6443" for host in (A, B, C)]
        site.kubectl(
            servers[number % 3],
            "create",
            "secret",
            "generic",
            f"s{number}",
            "--from-literal=word=swordfish",
            check=False,
        )
        for server in servers:
            said = site.kubectl(server, "--request-timeout=3s", "get", f"secret/s{number}", check=False)
            assert "Internal error" not in said
            assert "transform" not in said
        time.sleep(1)
    run.succeeds()
    assert site.in_etcd(A, "/registry/secrets/default/early").startswith(b"k8s:enc:secretbox")
    assert not any(
        b"swordfish" in site.in_etcd(A, f"/registry/secrets/default/{name}") for name in ("early", "s1", "s2")
    )
    site.run(once={"encrypt_secrets": False}).fails("encrypt_secrets: ")
    assert site.run().succeeds().changed == 0


def a_change_waits_for_its_window_and_a_failing_check_undoes_it(site):
    before = site.processes([A, B, C])
    shut = {"control_plane": {"windows": [SHUT_WINDOW]}}
    assert "waits for a maintenance window" in site.run(once=shut | api_server_flags(v="1")).succeeds().output
    shut["control_plane"]["size"] = 1
    assert "waits for a maintenance window to remove" in site.run(once=shut).succeeds().output
    assert site.processes([A, B, C]) == before

    calls = hooks(site, failing="check")
    site.run(once=api_server_flags(v="1")).fails(
        "The control plane could not update", "storage is unwell", "was rolled back"
    )
    assert {line.split()[2] for line in calls()} == {A}
    assert calls()[-1] == f"on_failure update {A}"
    assert "--v=1" not in site.lab.sh(A, "pgrep -a kube-apiserver")
    assert site.processes([B, C]) == {host: before[host] for host in (B, C)}
    hooks(site)
    assert site.run().succeeds().changed == 0


def the_reconciler_replaces_a_host_that_is_gone_for_good_and_takes_a_backup(site):
    lab = site.lab
    calls = hooks(site)
    site.declare(
        control_plane={"autohealing": True, "healing": {"restart_after": 5, "replace_after": 10}},
        backup={"every": "1h"},
    )
    backups = site.backups()
    for backup in backups:  # the build has taken one, so another is due only after an hour
        os.utime(backup, (time.time() - 3600,) * 2)
    lab.stop(B)
    site.run("muster.kube.reconcile").succeeds()
    assert site.etcd_members(A) == [A, B, C]
    until(lambda: B not in site.ready_nodes(), "the cluster has noticed")
    time.sleep(10)
    # Whatever else the inventory has come to say is left for a person's run.
    stale = {"control_plane": {"size": 1}, **api_server_flags(no_such_flag="1")}
    site.finished_after_a_kill(
        "Give new hosts their certificates", "muster.kube.reconcile", once={**stale, "control_plane": {"size": 3}}
    )
    assert site.run("muster.kube.reconcile", once=stale).succeeds().changed == 0
    assert site.etcd_members(D) == [A, C, D]
    assert site.ready_nodes() == [A, C, "worker-1", D]
    assert f"after_uncordon join {D}" in calls()
    assert len([path for path in site.backups() if path not in backups]) == 1


def the_replaced_host_comes_back_as_a_blank_spare(site):
    lab = site.lab
    lab.start(B)
    site.run().succeeds()
    assert site.traces([B]) == {}
    assert site.ready_nodes() == [A, C, "worker-1", D]


def the_reconciler_restarts_a_kubelet_before_it_gives_a_host_up(site):
    lab = site.lab
    lab.sh(C, "systemctl stop kubelet")
    until(lambda: C not in site.ready_nodes(), "the cluster has noticed")
    time.sleep(10)
    site.run("muster.kube.reconcile").succeeds()
    assert site.etcd_members(A) == [A, C, D]
    assert C in site.ready_nodes()


def with_two_of_three_stopped_nothing_changes_and_the_error_names_restore(site):
    lab = site.lab
    lab.stop(C)
    lab.stop(D)
    try:
        files = "find /etc/kubernetes /var/lib/muster -type f -printf '%p %T@\\n' | sort"
        before = site.on([A, B], files)
        site.run().fails("etcd has lost its quorum", "muster.kube.restore")
        site.run("muster.kube.reconcile").fails("etcd has lost its quorum", "muster.kube.restore")
        site.run(once={"control_plane": {"machines": [A], "size": 1}}).fails("etcd has lost its quorum")
        assert "etcd has no quorum" in site.run("muster.kube.status").wait().output
        assert "etcd has no quorum, so this backup holds" in site.run("muster.kube.backup").succeeds().output
        assert site.on([A, B], files) == before
    finally:
        lab.start(C)
        lab.start(D)
    until(
        lambda: "ready" in (said := site.run("muster.kube.status").wait().output) and " down" not in said,
        "all is up",
        240,
    )
    until(lambda: site.ready_nodes() == [A, C, "worker-1", D], "the nodes are back")


def three_shrink_to_one_though_it_is_killed(site):
    calls = hooks(site)
    site.declare(control_plane={"size": 1, "autohealing": False})
    site.finished_after_a_kill("Take the host out of etcd")
    assert site.etcd_members(A) == [A]
    assert list(site.traces([A, B, C, D])) == [A]
    assert site.ready_nodes() == [A, "worker-1"]
    assert {f"before_drain retire {C}", f"after_drain retire {D}"} <= set(calls())
    assert site.run().succeeds().changed == 0


def the_only_host_gives_way_to_one_that_the_workers_must_first_be_told_of(site):
    site.declare(control_plane={"machines": [E]})
    site.run("muster.kube.cluster").fails(f"{A} cannot leave the control plane yet", "the proxies of worker-1")
    assert site.etcd_members(A) == [A]
    site.run().succeeds()
    assert site.etcd_members(E) == [E]
    assert site.traces([A]) == {}
    assert site.ready_nodes() == ["worker-1", E]
    assert site.run().succeeds().changed == 0


def test_no_change_of_members_loses_a_write_or_leaves_a_node_cordoned(site, writer):
    for step in (
        one_grows_to_three_after_a_backup_though_it_is_killed,
        encryption_starts_with_no_secret_ever_unreadable,
        a_change_waits_for_its_window_and_a_failing_check_undoes_it,
        the_reconciler_replaces_a_host_that_is_gone_for_good_and_takes_a_backup,
        the_replaced_host_comes_back_as_a_blank_spare,
        the_reconciler_restarts_a_kubelet_before_it_gives_a_host_up,
        with_two_of_three_stopped_nothing_changes_and_the_error_names_restore,
        three_shrink_to_one_though_it_is_killed,
        the_only_host_gives_way_to_one_that_the_workers_must_first_be_told_of,
    ):
        step(site)
        assert (writer.lost(), site.cordoned()) == ([], []), step.__name__
