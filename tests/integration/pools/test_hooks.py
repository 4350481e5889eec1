"""Hooks, windows and narrowed runs through the real playbook, on adopted nodes. Every host is a closed port."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from support import SHUT_WINDOW
from support.adopted_site import AdoptedSite
from support.pool_cluster import LEASE

TAINT = ["t:NoExecute"]
WEB = {"name": "web", "machines": "webs", "size": 2, "adopt": True}
DB = {"name": "db", "machines": "dbs", "size": 1, "adopt": True}


def say(what):
    return {"debug": {"msg": f"<{what} {{{{ inventory_hostname }}}} {{{{ muster_step.action }}}}>"}}


@pytest.fixture
def user(api, nodes, tmp_path):
    nodes.add("w1", "w2", "d1")
    return AdoptedSite(tmp_path, api.kubeconfig)


def said(run):
    return [line.split("<")[1].split(">")[0] for line in run.output.splitlines() if '"msg": "<' in line]


def failed_hosts(run):
    recap = run.output.rpartition("PLAY RECAP")[2].splitlines()
    return [line.split()[0] for line in recap if "failed=" in line and "failed=0" not in line]


def test_one_wave_with_two_pools_runs_each_pools_own_hooks_and_tries_a_check_until_it_passes(user, nodes, cluster):
    counts = {"set_fact": {"tries": "{{ tries | default(0) + 1 }}"}}
    healthy = [counts, say("check"), {"assert": {"that": "tries > 2", "quiet": True}}]
    handled = {"block": [{"fail": {}}], "rescue": [say("own rescue")]}
    told = {"assert": {"that": "muster_step == expected", "quiet": True}}
    step = {"pool": "db", "node": "d1", "action": "drain", "reason": "taint t:NoExecute"}
    pools = [
        DB | user.hooks("db", before_drain=[handled, told], after_drain=[say("stop")], check=healthy),
        WEB
        | user.hooks("web", before_drain=[say("leave")], before_uncordon=[say("warm")], after_uncordon=[say("join")]),
    ]
    pools = [pool | {"taints": TAINT, "soak": 1} for pool in pools]

    foreseen = user.run(pools, "--check").succeeds()
    assert (
        "Pool 'web' would run the hooks before_drain (hooks/web_before_drain.yml), before_uncordon" in foreseen.output
    )
    assert "Pool 'web' would soak web-01 (node w1) for 1s" in foreseen.output
    assert (said(foreseen), find_pools(cluster)) == ([], [])

    run = user.run(pools, expected=step).succeeds()
    assert [line.removesuffix(" drain") for line in said(run)] == [
        *("own rescue db-01", "leave web-01", "stop db-01", "warm web-01", "join web-01", *["check db-01"] * 3),
        *("leave web-02", "warm web-02", "join web-02"),
    ]
    assert "web-01 (node w1) must stay well for 1s" in run.output
    assert ([nodes.taints(name) for name in ("w1", "w2", "d1")], nodes.cordoned()) == ([TAINT] * 3, [])
    assert user.run(pools).succeeds().changed == 0


def test_a_hook_whose_delegate_is_unreachable_is_a_veto_that_fails_its_own_host(user, nodes, pods, cluster):
    pods.add("app", "w1")
    leave = [{"ping": {}, "delegate_to": "balancer"}, say("went on")]
    report = [{"debug": {"msg": "<page {{ muster_step.node }}: {{ muster_step.error }}>"}}]
    pools = [
        DB | {"taints": TAINT} | user.hooks("db", before_drain=[say("leave")], after_uncordon=[say("join")]),
        WEB | {"taints": TAINT} | user.hooks("web", before_drain=leave, on_failure=report),
    ]
    later = {"hosts": "dbs", "gather_facts": False, "tasks": [{"debug": {"msg": "<later play>"}}]}
    run = user.run(pools, playbook=[{"import_playbook": "muster.kube.pools"}, later])
    run.fails("could not update web-01 (node w1): its before_drain hook failed (a host or a delegate is unreachable")
    assert said(run)[:2] == ["leave db-01 drain", "join db-01 rollback"]
    assert [line.partition(" (")[0] for line in said(run)[2:]] == ["page w1: its before_drain hook failed"]
    assert failed_hosts(run) == ["web-01"]
    assert (pods.names(), nodes.cordoned(), nodes.taints("w1"), cluster.find(LEASE)) == (["app"], [], [], None)


def test_a_check_that_never_passes_stops_the_roll_and_is_what_the_next_run_does_first(user, nodes):
    secret = {"fail": {"msg": "hunter22"}, "no_log": True, "when": "not healthy"}
    pools = [WEB | {"taints": TAINT, "wait_timeout": 2} | user.hooks("web", check=[say("check"), secret])]
    run = user.run(pools, healthy=False).fails("its check hook did not pass within 2s (no_log hides why)")
    assert "hunter22" not in run.output.partition("End the wave")[2]
    assert (set(said(run)), nodes.taints("w2")) == ({"check web-01 drain"}, [])
    assert said(user.run(pools, healthy=True).succeeds()) == ["check web-01 update", "check web-02 drain"]


@pytest.mark.parametrize("pools", [[WEB], [DB, WEB]], ids=["alone in its wave", "with another"])
def test_a_hook_that_ends_its_hosts_play_stops_the_roll(user, nodes, cluster, pools):
    user.write("hooks/end.yml", [{"meta": "end_host"}])
    ending = user.hooks("web", before_drain=[{"include_tasks": "end.yml"}])
    user.run([pool | {"taints": TAINT} | (ending if pool is WEB else {}) for pool in pools]).fails("w1", "stops here")
    assert (nodes.taints("w1"), nodes.taints("w2"), nodes.cordoned(), cluster.find(LEASE)) == ([], [], [], None)


def test_a_failure_stops_the_roll_even_if_the_on_failure_hook_ends_its_hosts_play(user, nodes, cluster):
    user.write("hooks/end.yml", [{"meta": "end_host"}])
    hooks = user.hooks("web", before_drain=[{"fail": {}}], on_failure=[{"include_tasks": "end.yml"}])
    run = user.run([WEB | {"taints": TAINT} | hooks]).fails(
        "could not update web-01 (node w1): its before_drain hook failed"
    )
    assert ("Wave 2" in run.output, cluster.find(LEASE)) == (False, None)


def test_hold_leaves_the_node_cordoned_and_status_says_so(user, nodes):
    pools = [WEB | {"taints": TAINT, "on_failure": "hold"} | user.hooks("web", after_drain=[{"ping": {}}])]
    user.run(pools).fails("its after_drain hook failed", "web-01 (node w1) is held cordoned")
    assert nodes.cordoned() == ["w1"]
    user.run(pools, playbook="muster.kube.status").fails("held,cordoned")
    user.run([WEB | {"taints": TAINT}]).succeeds()
    assert nodes.cordoned() == []


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "there is no file hooks/x.yml"),
        ("- debug: [", "is not a usable task file"),
        ("- hosts: all\n  tasks: []", "it holds a play"),
        ("- meta: end_play", "would end the wave"),
        ("- import_tasks: other.yml", "it includes other.yml, which does not exist"),
        ("- {debug: {}, notify: reload}", "it notifies a handler"),
        ("- block:\n    - no_such_module: {}", "couldn't resolve module/action 'no_such_module'"),
    ],
)
def test_a_hook_that_ansible_could_not_include_is_one_error_before_any_change(user, cluster, content, words):
    if content:
        user.write("hooks/x.yml", content)
    run = user.run([DB, WEB | {"hooks": {"check": "hooks/x.yml"}}]).fails("muster_pools[1].hooks.check: ", words)
    assert (run.output.count("fatal:"), find_pools(cluster)) == (1, [])


def test_outside_its_window_a_run_does_the_rest_says_when_it_opens_and_succeeds(user, nodes):
    pools = [WEB | {"taints": TAINT, "labels": {"a": "b"}, "windows": [SHUT_WINDOW]}]
    for args in (["--check"], []):
        run = user.run(pools, *args).succeeds()
        assert f"(node w2) waits for a maintenance window. The next opens on {SHUT_WINDOW[:3]}" in run.output
    assert (nodes["w1"].labels["a"], nodes.taints("w1")) == ("b", [])
    user.run(pools, "-e", "muster_ignore_windows=yes").succeeds()
    assert nodes.taints("w2") == TAINT


def test_node_pool_keeps_to_windows_and_leaves_hooks_to_the_playbook(pool, nodes):
    closed = pool(machines=nodes.add("a"), size=1, adopt=True, taints=TAINT, windows=SHUT_WINDOW)
    assert "set ignore_windows: true" in closed["warnings"][0]
    hooked = pool(ignore_windows=True, hooks={"check": "x.yml"})
    assert ([step["verb"] for step in hooked["plan"]], nodes.taints("a")) == (["drain"], [])
    assert pool(ignore_windows=True, hooks={})["pool"]["windows"] == [SHUT_WINDOW]
    assert nodes.taints("a") == TAINT


@pytest.mark.parametrize("args", [["--limit=webs"], ["-e", "muster_only=web"]], ids=["limit", "muster_only"])
def test_a_narrowed_run_leaves_the_other_pool_untouched_and_the_users_later_plays_run(user, nodes, cluster, args):
    user.run([WEB, DB]).succeeds()
    before = find_pools(cluster, "db")
    later = {"hosts": "webs[0]", "gather_facts": False, "tasks": [{"debug": {"msg": "<later play>"}}]}
    changed = [pool | {"taints": TAINT, "labels": {"a": "b"}} for pool in (WEB, DB)]
    run = user.run(changed, *args, playbook=[{"import_playbook": "muster.kube.pools"}, later]).succeeds()
    assert (find_pools(cluster, "db"), "a" in nodes["d1"].labels, nodes.taints("w2")) == (before, False, TAINT)
    assert said(run) == ["later play"]
    assert ("Pool 'db' is left alone, because --limit hides" in run.output) == (args[0] == "--limit=webs")


def test_a_name_in_muster_only_that_is_no_pool_is_refused(user):
    user.run([WEB, DB], muster_only=["wbe"]).fails("muster_only: there is no pool 'wbe'", "Did you mean 'web'?")


@pytest.mark.parametrize(
    ("file", "variables", "meant"),
    [
        ("host_vars/web-02.yml", {"MUSTER_ZONE": "a"}, "muster_zone"),
        ("group_vars/dbs.yml", {"muster_ignore_window": True}, "muster_ignore_windows"),
        ("group_vars/dbs.yml", {"msuter_context": "a"}, "muster_context"),
    ],
)
def test_a_slip_in_the_name_of_a_variable_that_is_not_set_is_refused(user, cluster, file, variables, meant):
    user.write(f"inventory/{file}", variables)
    user.run([WEB]).fails(f"{next(iter(variables))}: is not a variable of muster.kube", f"Did you mean {meant}?")
    assert find_pools(cluster) == []


def test_a_slip_beside_the_variable_itself_is_a_warning(user):
    assert (
        "muster_kubconfig is not a variable" in user.run([DB], muster_kubconfig="x", master_zone="a").succeeds().output
    )


def test_a_roll_goes_on_with_the_nodes_that_are_left_and_is_then_over(user, nodes, cluster):
    user.write("work.yml", [{"fail": {"msg": "wrong board"}, "when": "inventory_hostname == bad"}, say("work")])

    def roll(*args, bad="", **variables):
        variables = {"muster_roll_tasks": "work.yml", **variables}
        return user.run([WEB, DB], *args, playbook="muster.kube.roll", bad=bad, **variables)

    roll(muster_roll_tasks="").fails("muster_roll_tasks: is not set")
    roll(muster_roll_tasks="wrok.yml").fails("muster_roll_tasks: there is no file wrok.yml")
    roll(muster_only="control-plane").fails("muster_only: there is no pool")
    user.run([WEB, DB]).succeeds()
    assert said(roll("--check").succeeds()) == []
    run = roll(bad="web-02").fails("muster_roll_tasks failed (wrong board)", "web-02 (node w2) is held cordoned")
    assert (said(run), nodes.cordoned()) == (["work db-01 roll", "work web-01 roll"], ["w2"])
    assert said(roll(muster_only="web").succeeds()) == ["work web-02 roll"]
    assert said(roll().succeeds()) == []
    assert (len(said(roll().succeeds())), nodes.cordoned(), cluster.find(LEASE)) == (3, [], None)


def test_maintenance_as_people_type_it(user, nodes):
    user.run([WEB]).succeeds()
    for line, words in (
        ("muster_maintenance: maybe", "muster_maintenance of web-01"),
        ("muster_maintenence: true", "muster_maintenance"),
    ):
        user.write("inventory/host_vars/web-01.yml", line)
        user.run([WEB]).fails(words)
    user.write("inventory/host_vars/web-01.yml", "muster_maintenance: 'Yes'")
    user.run([WEB]).succeeds()
    assert (nodes.cordoned(), user.run([WEB]).succeeds().changed) == (["w1"], 0)
    user.write("inventory/host_vars/web-01.yml", "muster_maintenance: 'no'")
    user.run([WEB]).succeeds()
    assert nodes.cordoned() == []
