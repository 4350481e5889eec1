"""etcd's upkeep on the model, and what a control-plane host runs by itself."""

import collections
import subprocess
import sys

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane import recovery, upkeep
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host.recovery import program
from support.control_plane_model import built, etcd_tag

MB = 1 << 20


def with_sizes(size, in_use, tag="3.6.5-0"):
    site = built(**etcd_tag(tag))
    site.size_in_use, site.leader = in_use * MB, "a"
    for machine in site.machines.values():
        machine.size = size * MB
    return site


@pytest.mark.parametrize("playbook", ["cluster", "reconcile"])
def test_fragmented_members_are_defragmented_with_the_leader_last(playbook):
    site = with_sizes(101, 50)
    assert site.run(playbook, check=True) == site.run(playbook) == ["defragment etcd"]
    assert site.log == ["defragment b", "defragment c", "defragment a"]
    assert site.run(playbook) == []


@pytest.mark.parametrize("sizes", [(100, 1), (200, 100), (200, 1, "3.5.22-0"), (200, 1, "3.6.4-0")])
def test_one_that_is_small_or_half_in_use_or_on_an_unsafe_release_is_left(sizes):
    assert with_sizes(*sizes).run() == []


def test_defragmenting_waits_while_a_member_is_down():
    site = with_sizes(200, 1)
    site.machines["c"].is_up = False
    assert site.run() == []


def test_a_full_etcd_is_freed_or_else_given_the_declared_quota():
    site = with_sizes(2048, 100)
    site.alarms = ["NOSPACE"]
    assert site.run(check=True) == site.run() == ["free etcd's space"]
    assert site.alarms == []
    site.alarms, site.size_in_use = ["NOSPACE"], 2100 * MB
    with pytest.raises(MusterError, match="really is too large"):
        site.run()
    quota = {"extraArgs": {"quota-backend-bytes": str(8 << 30)}}
    site.declare(kubeadm_config={"ClusterConfiguration": {"etcd": {"local": quota}}})
    site.run()
    assert (site.alarms, {site.machines[host].quota for host in site.members}) == ([], {8 << 30})


@pytest.mark.parametrize("after", [None, *range(1, 12)])
def test_a_corrupt_member_joins_again_with_the_others_data_wherever_the_run_is_killed(after):
    site = built()
    site.alarms, site.corrupt = ["CORRUPT"], "a"
    titles = site.run(after=after, then=site.kill) + site.run()
    assert "finish adding a" in titles
    assert (site.alarms, site.members, len(site.ready("a"))) == ([], "abc", 4)


@pytest.mark.parametrize(("size", "corrupt", "down"), [(1, "a", ""), (3, "ab", ""), (3, "g", ""), (3, "a", "b")])
def test_no_data_is_set_aside_unless_a_sound_majority_is_certain(size, corrupt, down):
    site = built(size)
    site.alarms, site.corrupt = ["CORRUPT"], corrupt
    for host in down:
        site.machines[host].is_up = False
    with pytest.raises(MusterError, match="etcd has raised the alarm CORRUPT"):
        site.run()
    assert all(site.machines[host].data is not None for host in site.members)


def test_the_quota_replaces_the_flag_in_a_manifest():
    manifest = "  - command:\n    - etcd\n    - --quota-backend-bytes=1\n    - --name=a\n"
    assert upkeep.with_quota(manifest, 9) == manifest.replace("=1", "=9")


def test_the_copy_on_a_host_needs_no_module_that_it_lacks(tmp_path):
    for file in program():
        (own := tmp_path / file.path.removeprefix(f"{layout.CLUSTER_SERVICE_FILES}/")).parent.mkdir(
            parents=True, exist_ok=True
        )
        own.write_text(file.content)
    subprocess.run(
        [sys.executable, "-BESs", "-c", "import recovery._agent.control_plane.recovery"], cwd=tmp_path, check=True
    )


@pytest.mark.parametrize(("needed", "left"), [(50, "abc"), (60, "bc"), (70, "c"), (71, None)])
def test_old_snapshots_give_way_but_never_the_newest_nor_the_room_that_the_kubelet_needs(
    tmp_path, monkeypatch, needed, left
):
    for name in "abc":
        (tmp_path / f"{name}.tar.gz").write_bytes(bytes(10))
    monkeypatch.setattr(layout, "SNAPSHOTS", str(tmp_path))
    monkeypatch.setattr(
        recovery.shutil, "disk_usage", lambda _: collections.namedtuple("Usage", "total free")(1000, 200)
    )
    if left:
        recovery._make_room(needed)
    else:
        with pytest.raises(MusterError, match="No snapshot is taken"):
            recovery._make_room(needed)
    assert "".join(sorted(path.name[0] for path in tmp_path.iterdir())) == (left or "abc")
