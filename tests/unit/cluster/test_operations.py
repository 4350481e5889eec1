"""Which operations a change takes, in which order, and what is refused or put off."""

import copy
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.kubeadm_config import flags_of
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.renewal import DAY
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.steps import Turn
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import LocalVolumes
from support import SHUT_WINDOW, harmful_edits
from support.control_plane_model import BAD_COREFILE, CRASHES, HARMS, Machine, Site, built, etcd_tag, flags

HEALING = {"autohealing": True}


def changed(count, machines, size, dead="", dead_for=9999, **options):
    site = built(count)
    for host in dead:
        site.machines[host].is_up = False
    assert site.nodes
    site.now, site.candidates = site.now + dead_for, machines
    site.declare(control_plane={"size": size, **options})
    return site


def moves(titles):
    signs = {"add": "+", "remove": "-"}
    words = (title.partition(" (")[0].replace(",", "").split() for title in titles)
    return " ".join(signs[verb] + host for verb, *hosts in words if verb in signs for host in hosts)


@pytest.mark.parametrize(
    ("playbook", "change", "options", "expected"),
    [
        ("cluster", (1, "abcd", 3), {}, "+b +c"),
        ("cluster", (3, "abc", 1), {}, "-c -b"),
        ("cluster", (3, "abc", 1, "a"), {}, "-a -c"),
        ("cluster", (3, "bcd", 3), {}, "+d -a"),
        ("cluster", (3, "def", 3), {}, "+d -c +e -b +f -a"),
        ("cluster", (1, "b", 1), {}, "+b -a"),
        ("cluster", (3, "bcd", 3, "a"), {}, "-a +d"),
        ("cluster", (3, "abcd", 3, "a"), {}, ""),
        ("cluster", (3, "abcd", 3, "a"), HEALING, "-a +d"),
        ("cluster", (3, "abcd", 3, "a", 1799), HEALING, ""),
        ("cluster", (3, "abcd", 3, "ad"), HEALING, ""),
        ("reconcile", (3, "def", 1), {}, ""),
        ("reconcile", (1, "abc", 3), {}, ""),
        ("reconcile", (3, "abcd", 1, "a"), HEALING, "-a +d"),
    ],
)
def test_members_come_and_go_in_the_order_that_risks_least(playbook, change, options, expected):
    site = changed(*change, **options)
    assert moves(site.run(playbook, check=True)) == moves(site.run(playbook)) == expected


def test_a_timers_run_makes_two_members_three():
    site = changed(3, "abc", 1)
    site.run_until(lambda: site.members == "ab")
    site.run("reconcile")
    assert site.members == "abc"


def refused(site, words, playbook="cluster", **options):
    before = copy.deepcopy((site.machines, site.etcds))
    with pytest.raises(MusterError, match=words):
        site.run(playbook, **options)
    assert (site.machines, site.etcds) == before


@pytest.mark.parametrize(
    ("change", "declared", "words"),
    [
        ((3, "bcd", 3, "d"), {}, r"is 3, and only b, c can be used \(d: no route\)"),
        ((3, "bcd", 3, "b"), {}, "cannot add d now, because etcd is down on b"),
        ((3, "abc", 3, "b"), flags(v="1"), "a must change .* not safe while b cannot be reached"),
        ((3, "abc", 3, "b"), {"version": "1.35"}, "must upgrade the servers to 1.35.9, which is not safe while b"),
        ((3, "abc", 3, "bc"), {}, "etcd has lost its quorum.* muster.kube.restore"),
        ((3, "a", 1, "bc"), {}, "etcd has lost its quorum"),
        ((1, "abc", 1, "a"), {}, "a could not be asked .* no new cluster is made"),
        ((1, "abc", 1), {"name": "other"}, "a holds the cluster 'prod'"),
        ((1, "abc", 1), {"dns": {"domain": "other.local"}}, "dns.domain: the cluster was built with cluster.local"),
        ((1, "abc", 3), {"encrypt_secrets": False}, "encrypt_secrets: "),
        ((1, "abc", 3), {"version": "1.33"}, "would be a downgrade"),
        ((3, "abc", 3), {"state": "absent"}, "-e muster_confirm=prod"),
        ((3, "abc", 3, "c"), {"state": "absent"}, "c may hold a part of the cluster"),
    ],
)
def test_what_is_not_safe_is_refused_before_anything_changes(change, declared, words):
    site = changed(*change)
    site.declare(**declared)
    refused(site, words)


def test_no_second_cluster_is_made_beside_the_kubeconfig_of_one_that_does_not_answer():
    refused(changed(1, "bcd", 1, "a"), "is for a cluster that no host of")


@pytest.mark.parametrize("playbook", ["reconcile", "patch", "roll"])
def test_only_a_run_that_is_meant_to_builds_a_cluster(playbook):
    refused(Site(), f"has not been built, so muster.kube.{playbook} can do nothing", playbook)


def test_a_working_host_with_a_local_volume_is_the_last_to_leave_and_then_needs_consent():
    def with_a_volume(*change, **options):
        site = changed(*change, **options)
        site.more_of_the_api = {"volumes": LocalVolumes({"disk": frozenset("c")})}
        return site

    assert moves(with_a_volume(3, "abc", 1).run()) == "-b -a"
    refused(with_a_volume(3, "ab", 1), r"disk \(on c\)")
    assert (
        moves(with_a_volume(3, "ab", 1, "c").run())
        == moves(with_a_volume(3, "ab", 1, abandon_volumes=True).run())
        == "-c -b"
    )


def test_no_host_leaves_while_a_worker_knows_no_other():
    site = changed(1, "b", 1)
    site.more_of_the_api = {"proxies": {"worker": ["10.0.0.1"]}}
    assert (moves(site.run()), "b" in site.stored.built.servers) == ("", True)


def test_two_of_five_that_have_lost_their_data_come_back():
    site = built(5)
    site.machines["a"].data, site.machines["d"] = None, Machine()
    site.run()
    assert [len(site.ready(host)) for host in site.members] == [4] * 5


def test_a_host_that_was_drained_when_the_backup_was_taken_returns_after_a_restore():
    site = built()
    site.maintenance = ["b"]
    site.run()
    site.run("backup")
    site.maintenance = []
    site.run("restore", archive=site.archives[0][0])
    assert not site.nodes["b"].cordoned


@pytest.mark.parametrize(
    ("before", "edit", "backed_up", "declared"),
    [
        ({"version": "1.33"}, {"version": "1.34"}, "3.5.21-0", "3.6.5-0"),
        (etcd_tag("3.6.4-0"), etcd_tag("3.7.0-0"), "3.6.4-0", "3.7.0-0"),
        (etcd_tag("3.5.30-0"), {"version": "1.36", **etcd_tag("3.6.8-0")}, "3.5.30-0", "3.6.8-0"),
        ({"version": "1.33"}, {"version": "1.34", **etcd_tag("3.7.0-0")}, "3.5.21-0", "3.7.0-0"),
    ],
)
def test_a_restore_takes_an_upgrade_back_and_only_the_next_run_repeats_it(before, edit, backed_up, declared):
    site = built(**before)
    site.run("backup")
    site.declare(**edit)
    site.run()
    site.run("restore", archive=site.archives[0][0])
    assert {site.machines[host].etcd_tag for host in site.members} == {backed_up}
    site.run()
    assert {site.machines[host].etcd_tag for host in site.members} == {declared}


def test_a_member_whose_certificates_have_expired_does_not_hold_up_a_step_of_etcd():
    site = built(version="1.33")
    site.machines["b"].expires = site.now
    site.declare(version="1.34")
    assert site.run()[-1] == "upgrade the kubelets to 1.34.9"


def test_a_check_goes_through_every_operation_and_changes_nothing():
    site = built(1, version="1.33", encrypt_secrets=False)
    site.declare(version="1.35", encrypt_secrets=True, control_plane={"size": 3})
    before = copy.deepcopy((site.machines, site.etcds))
    assert site.run(check=True) == [
        "add b, c (size is 3)",
        "verify b, c",
        "bring etcd to 3.5.32-0, which must come before 3.6",
        "upgrade the servers to 1.34.9",
        "upgrade the servers to 1.35.9",
        "let every API server read encrypted Secrets",
        "let every API server encrypt Secrets",
        "rewrite every Secret, so that it is encrypted",
        "upgrade the kubelets to 1.35.9",
    ]
    foreseen = site.lines
    assert (site.machines, site.etcds) == before
    site.run()
    assert foreseen == site.lines


def runs(site, flag):
    return "".join(host for host in site.members if flag in dict(flags_of(site.machines[host].applied)))


@pytest.mark.parametrize("flag", [CRASHES, HARMS])
def test_a_bad_flag_is_undone_on_the_first_host(flag):
    site = built()
    site.declare(**flags(**{flag: "1"}))
    with pytest.raises(MusterError, match=r"(?s)could not update a.*rolled back"):
        site.run()
    assert runs(site, flag) == ""


def test_a_repair_with_no_api_is_undone_by_the_same_phases():
    site = built(control_plane={"on_failure": "hold"})
    site.now += 400 * DAY
    site.declare(**flags(**{HARMS: "1"}))
    with pytest.raises(MusterError, match=r"(?s)could not update a.*was put back"):
        site.run()
    assert runs(site, HARMS) == ""


def test_a_bad_change_to_what_the_cluster_shares_is_undone_even_by_a_later_run():
    site = built()
    site.declare(dns={"corefile": BAD_COREFILE})
    killed = copy.deepcopy(site)
    with pytest.raises(MusterError, match=r"(?s)could not update what the cluster shares.*was put back"):
        site.run()
    assert site.stored.corefile is None

    killed.run_until(lambda: killed.stored.corefile)
    killed.declare(dns={"corefile": None})
    killed.run()
    assert killed.stored.corefile is None


@pytest.mark.parametrize("declared", [flags(v="1"), {"version": "1.35"}, {"control_plane": {"size": 1}}])
def test_what_takes_a_working_host_down_waits_for_its_window(declared):
    site = built(control_plane={"windows": [SHUT_WINDOW]})
    site.declare(**declared)
    assert site.run() == []
    assert "waits for a maintenance window" in site.notes[-1]
    assert site.run(ignore_windows=True)


def test_a_host_in_maintenance_holds_the_others_back_and_is_not_healed():
    site = built(control_plane={**HEALING, "healing": {"restart_after": 1, "replace_after": 2}})
    site.maintenance = ["a", "b"]
    refused(site, "Take them in turn")
    site.maintenance = ["a"]
    site.run()
    site.machines["a"].is_up = False
    assert site.nodes["a"].cordoned
    site.now += 999
    for declared, words in ((flags(v="1"), "cannot spare another host"), ({"version": "1.35"}, "puts this off")):
        site.declare(**declared)
        assert site.run("reconcile") == site.run() == []
        assert words in site.notes[-1]
    site.maintenance, site.machines["a"].is_up = [], True
    assert site.run()[0] == "bring a back from maintenance"
    assert runs(site, "v") == "abc"


def test_a_roll_takes_each_host_in_turn_and_begins_nothing_larger():
    site = built()
    site.declare(control_plane={"size": 1})
    assert site.run("roll") == ["roll"]
    assert [entry for entry in site.log if entry.startswith("roll")] == [f"roll roll {host}" for host in "abc"]
    assert (site.members, site.notes) == ("abc", ["Left for muster.kube.cluster: remove c (size is 1)"])


def test_a_timers_run_restarts_a_kubelet_renews_certificates_and_applies_no_edit():
    site = built(control_plane=HEALING)
    site.declare(**flags(v="1"), version="1.35")
    site.machines["b"].kubelet = ""
    assert not site.nodes["b"].ready
    site.now += 360 * DAY
    site.stored.nodes["b"] = replace(site.nodes["b"], since=site.now - 1200)
    site.run("reconcile")
    assert "restart b" in site.log
    assert (runs(site, "v"), {site.machines[host].expires - site.now for host in "ac"}) == ("", {365 * DAY})


@pytest.mark.parametrize(
    ("settings", "restarts"),
    [
        ({"scheduler": {"extraArgs": {"v": "1"}}}, "kube-scheduler"),
        ({"apiServer": {"extraArgs": {"v": "1"}}}, "kube-apiserver kube-controller-manager kube-scheduler"),
        ({"etcd": {"local": {"extraArgs": {"log-level": "warn"}}}}, "etcd kube-controller-manager kube-scheduler"),
    ],
)
def test_a_plan_names_the_leaders_that_may_exit_while_their_api_server_is_away(settings, restarts):
    site = built(1)
    site.declare(kubeadm_config={"ClusterConfiguration": settings})
    site.run()
    assert [step.restarts for step in site.done if type(step) is Turn] == [restarts.split()]


@pytest.mark.parametrize("check", [False, True])
def test_a_kubeconfig_from_the_run_that_edits_the_validity_period_lasts_the_new_period(check):
    site = built()
    site.declare(kubeadm_config={"ClusterConfiguration": {"certificateValidityPeriod": "720h"}})
    untouched, site.kubeconfig = copy.deepcopy(site), None
    site.run(check=check)
    assert site.lines[-1] == "write /kubeconfig, with the new certificateValidityPeriod"
    untouched.run(check=check)
    assert untouched.lines == site.lines[:-1]


def test_a_kubeconfig_is_not_written_again_for_a_validity_period_that_waits_for_its_window():
    site = built(control_plane={"windows": [SHUT_WINDOW]})
    site.declare(kubeadm_config={"ClusterConfiguration": {"certificateValidityPeriod": "720h"}})
    site.declare(**flags(v="1"))
    site.kubeconfig = None
    site.run()
    assert [line for line in site.lines if "certificateValidityPeriod" in line] == []
    assert "waits for a maintenance window" in site.notes[-1]


def test_a_cluster_that_is_absent_leaves_blank_machines_and_no_kubeconfig():
    site = built()
    site.declare(state="absent")
    assert site.run(confirmed=True) == ["make a, b, c blank"]
    assert (site.kubeconfig, [host for host, each in site.machines.items() if each != Machine()]) == (None, [])


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (flags(**{"etcd-prefix": "/other"}), "would serve an empty cluster"),
        (harmful_edits.flags_of("etcd", quota_backend_bytes="10000000")["once"], "would stop all writes"),
        (harmful_edits.flags_of("controllerManager", node_monitor_grace_period="19s")["once"], "would count as dead"),
        (harmful_edits.flags_of("controllerManager", node_monitor_grace_period="500ms")["once"], "would count as dead"),
    ],
)
def test_an_edit_that_would_harm_every_host_from_the_first_is_refused(edit, words):
    site = built()
    before = copy.deepcopy(site.machines)
    site.declare(**edit)
    with pytest.raises(MusterError, match=words):
        site.run()
    assert site.machines == before


def test_no_host_keeps_a_copy_of_a_shared_setting_that_has_failed():
    site = built()
    before = copy.deepcopy(site.machines)
    site.declare(dns={"corefile": BAD_COREFILE}, kubeadm_config={"KubeProxyConfiguration": {"mode": "ipvs"}})
    with pytest.raises(MusterError, match="could not update what the cluster shares"):
        site.run()
    assert site.machines == before
    site.declare(dns={"corefile": None})
    site.run()
    assert {site.machines[host].applied["KubeProxyConfiguration"]["mode"] for host in "abc"} == {"ipvs"}


def test_a_cluster_whose_etcd_has_an_alarm_is_not_as_declared_and_can_still_be_backed_up():
    site = built()
    site.alarms = ["CORRUPT"]
    with pytest.raises(MusterError, match="the alarm CORRUPT"):
        site.run()
    site.run("backup")
    assert site.archives


@pytest.mark.parametrize(
    ("declared", "addons"),
    [
        ({"version": "1.34"}, ["kube-proxy", "coredns", "coredns-local"]),
        ({"version": "1.33"}, ["kube-proxy", "coredns", "coredns-local"]),
        ({"version": "1.34", "network": {"kube_proxy": False}}, ["coredns"]),
    ],
)
def test_coredns_runs_on_every_node_only_where_a_client_would_use_its_own(declared, addons):
    assert built(**declared).stored.addons == addons
