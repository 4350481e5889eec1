"""Whatever is edited, fails or is killed, the control plane keeps its promises and ends up as declared."""

import contextlib
import copy
import random

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane import quorum
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.kubeadm_config import (
    encryption_of,
    flags_of,
)
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import roster
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.renewal import DAY
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from support import candidates
from support.control_plane_model import BAD_COREFILE, CRASHES, HARMS, HOSTS, BrokenPromise, Machine, Site, built, flags

HISTORIES = 150
MENDED = {**flags(**{CRASHES: None, HARMS: None}), "dns": {"corefile": None}}


def edit(site, dice):
    minor = int(site.declared["version"].split(".")[1])
    site.declare(
        **dice.choice(
            [
                {"version": f"1.{min(minor + dice.choice([1, 2]), 37)}"},
                flags(v=str(dice.randrange(9))),
                {"encrypt_secrets": True},
                {"dns": {"corefile": f". {{ cache {dice.randrange(9)} }}"}},
                {},
            ]
        )
    )
    # Until a build has ended, its hosts can be neither fewer nor others. And only a kubeconfig tells of a cluster
    # that no candidate holds.
    if site.kubeconfig and site.stored.entries and dice.random() < 0.6:
        size = dice.choice([1, 3, 3, 5])
        site.declare(control_plane={"size": size})
        site.candidates = "".join(sorted(dice.sample(HOSTS, dice.randint(size, len(HOSTS)))))


def mishap(site, dice):
    host = dice.choice(site.members or HOSTS)
    kind = dice.choice(["down"] * 4 + ["up"] * 3 + ["wipe", "disk", "age", "bad", "mend", "maintenance", "kubeconfig"])
    if kind == "down":
        site.machines[host].is_up = False
    elif kind == "up":
        for each in dice.sample(HOSTS, 4):
            site.machines[each].is_up = True
    elif kind == "wipe" and site.archives:
        site.machines[host] = Machine()
    elif kind == "disk" and site.archives:
        site.machines[host].data = None
    elif kind == "age":
        site.now += dice.choice([1, 340, 400]) * DAY
    elif kind == "bad" and site.archives:
        site.declare(
            **dice.choice([flags(**{CRASHES: "1"}), flags(**{HARMS: "1"}), {"dns": {"corefile": BAD_COREFILE}}])
        )
    elif kind == "mend":
        site.declare(**MENDED)
    elif kind == "maintenance":
        site.maintenance = [] if site.maintenance else [host]
    elif kind == "kubeconfig" and set(site.members) <= set(site.candidates) and not site.archives:
        site.kubeconfig = None


def attempt(site, dice):
    def lose_a_host():
        site.machines[dice.choice(site.members or HOSTS)].is_up = False

    then = dice.choice([site.kill, site.kill, lose_a_host])
    with contextlib.suppress(MusterError):
        playbook = dice.choice(["cluster"] * 5 + ["reconcile", "backup"])
        if dice.random() < 0.2:
            site.run(playbook, check=True)
        site.run(playbook, after=dice.choice([None, dice.randint(1, 25), dice.randint(1, 120)]), then=then)


def recover(site):
    """As its owner would: switch everything on, take the bad edits back, and restore only if the data is lost."""
    site.declare(**MENDED)
    site.candidates, site.maintenance = HOSTS, []
    for machine in site.machines.values():
        machine.is_up = True
    voters = [host for host, learns in site.stored.members.items() if not learns] if site.etcds else []
    if voters and 2 * sum(site.machines[host].data is not None for host in voters) <= len(voters):
        site.run("restore", archive=site.archives[-1][0])
    site.run()


def assert_as_declared(site):
    spec = candidates.spec(**site.declared)
    assert len(site.members) == spec.control_plane.size
    assert set(site.members) <= set(site.candidates)
    for host in site.members:
        machine, cluster = site.machines[host], site.machines[host].applied["ClusterConfiguration"]
        assert len(site.ready(host)) == 4
        assert cluster["kubernetesVersion"] == f"v{machine.kubelet}" == f"v{spec.version}.9"
        assert dict(flags_of(machine.applied)).get("v") == dict(flags_of(spec.kubeadm_config)).get("v")
        assert (
            (encryption_of(machine.applied) == "write")
            == spec.encrypt_secrets
            == machine.record["fixed"]["encrypt_secrets"]
        )
        assert (machine.last_good, machine.record["unproven"]) == (None, False)
    assert {name: node.cordoned for name, node in site.nodes.items()} == dict.fromkeys(site.members, False)
    assert [host for host in site.candidates if site.machines[host].record] == list(site.members)
    assert (site.stored.corefile, site.stored.last_good) == (spec.dns.corefile, None)
    assert site.run() == []


def live(seed):
    dice = random.Random(seed)
    healing = {"autohealing": dice.random() < 0.5, "healing": {"restart_after": 1, "replace_after": 2}}
    site = Site(
        version="1.33",
        encrypt_secrets=dice.random() < 0.5,
        control_plane={"size": dice.choice([1, 3, 3, 5]), **healing},
    )
    for _ in range(dice.randint(1, 14)):
        dice.choice([edit, mishap, mishap])(site, dice)
        attempt(site, dice)
    recover(site)
    assert_as_declared(site)
    edit(site, dice)
    assert site.run(check=True) == site.run()
    assert_as_declared(site)


@pytest.mark.parametrize("seed", range(HISTORIES))
def test_any_history_ends_as_declared_and_a_check_foresees_each_operation(seed):
    live(seed)


def without_the_check_before(action):
    objection = quorum.objection
    return quorum, "objection", lambda seats, alarms, asked, at: asked != action and objection(seats, alarms, asked, at)


@pytest.mark.parametrize(
    ("taken_out", "promise"),
    [
        (without_the_check_before("visit"), "the quorum was lost to restarting"),
        (without_the_check_before("remove"), "the quorum was lost to removing"),
        ((roster, "_refuse_unless_new", lambda *_: None), "starts an empty etcd"),
    ],
    ids=["restart", "removal", "empty etcd"],
)
def test_the_histories_notice_a_check_that_is_taken_out(monkeypatch, taken_out, promise):
    monkeypatch.setattr(*taken_out)
    with pytest.raises(BrokenPromise, match=promise):
        for seed in range(HISTORIES):
            live(seed)


def expired(site):
    site.now += 400 * DAY


def dead_member(site):
    site.machines["b"].is_up, site.candidates = False, "acdefg"


def no_cluster(site):
    vars(site).update(vars(Site(**site.declared)))


#: By what it takes: the size to begin with, and the change.
CHANGES = {
    "build": (3, no_cluster),
    "grow": (1, lambda site: site.declare(control_plane={"size": 3})),
    "shrink": (3, lambda site: site.declare(control_plane={"size": 1})),
    "replace": (3, lambda site: setattr(site, "candidates", "bcd")),
    "replace the only host": (1, lambda site: setattr(site, "candidates", "d")),
    "replace a dead host": (3, dead_member),
    "upgrade": (3, lambda site: site.declare(version="1.34")),
    "encrypt": (3, lambda site: site.declare(encrypt_secrets=True)),
    "configure": (3, lambda site: site.declare(**flags(v="1"), dns={"corefile": ". { cache }"})),
    "revive": (3, expired),
}


def killed_at_each_change(before, *args, **options):
    """Yields the site after each kill, until a run ends before its kill."""
    for after in range(1, 1000):
        site, kills = copy.deepcopy(before), []
        site.run(*args, after=after, then=lambda site=site, kills=kills: (kills.append(1), site.kill()), **options)
        if not kills:
            assert after > 5
            return
        yield site


@pytest.mark.parametrize("name", CHANGES)
def test_killed_after_any_change_the_next_run_finishes(name):
    size, change = CHANGES[name]
    before = built(size, version="1.33", encrypt_secrets=False)
    change(before)
    for site in killed_at_each_change(before):
        site.run()
        site.machines["b"].is_up = True
        assert_as_declared(site)


def test_a_restore_that_is_killed_after_any_change_is_finished_by_the_next():
    before = built()
    before.run("backup")
    for site in killed_at_each_change(before, "restore", archive=before.archives[0][0]):
        site.run("restore", archive=site.archives[0][0])
        assert_as_declared(site)
