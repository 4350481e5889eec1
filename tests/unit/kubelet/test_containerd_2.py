"""What single releases of containerd 2 need, and that a node in service is left as it is."""

import io
import os
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout, system
from ansible_collections.muster.kube.plugins.module_utils._agent.containers import grpc
from ansible_collections.muster.kube.plugins.module_utils._agent.containers.runtime import Runtime
from ansible_collections.muster.kube.plugins.module_utils._host.containerd import amendments, archive
from ansible_collections.muster.kube.plugins.module_utils._host.containerd.config import CRI, IMAGES, RUNTIME
from ansible_collections.muster.kube.plugins.module_utils._host.reading import Findings
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support import images
from support.planning import BLANK, elf

CONF_D = "/etc/containerd/conf.d/*.toml"
NVIDIA = "/etc/containerd/conf.d/99-nvidia.toml"
SERVER = "io.containerd.server.v1"
ZFS = f'[plugins."{CRI}".containerd]\nsnapshotter = "zfs"'
MIRRORS = f'[plugins."{CRI}".registry.mirrors."docker.io"]\nendpoint = ["https://m"]'
VERSION_4 = 'version = 4\n[debug]\nlevel = "warn"'


@pytest.fixture
def plan(planner):
    """`theirs` is a config to take over, and `drop_in` a file in conf.d."""

    def planned(version, theirs=None, drop_in=None, *, host=BLANK, **variables):
        drop_ins = {NVIDIA: drop_in} if drop_in else {}
        facts = replace(host, containerd_version=version, edited_runtime_config=theirs, runtime_drop_ins=drop_ins)
        return planner.plan(facts, containerd_takeover=True, kubelet_cluster_dns="10.0.0.9", **variables)

    return planned


def image_settings(**settings):
    return {"plugins": {IMAGES: settings}}


@pytest.mark.parametrize(
    ("version", "theirs", "given", "local"),
    [
        ("2.1.9", ZFS, {}, True),
        ("2.0.6", ZFS, {}, None),
        ("2.1.9", None, {}, None),
        ("2.1.9", None, image_settings(snapshotter="overlayfs"), None),
        ("2.3.4", None, image_settings(snapshotter="stargz"), True),
        ("2.1.9", None, image_settings(runtime_platforms={"kata": {"snapshotter": "devmapper"}}), True),
        ("2.1.9", f'[plugins."{CRI}".containerd.runtimes.kata]\nsnapshotter = "nydus"', {}, True),
        ("2.1.9", f'[plugins."{IMAGES}"]\nsnapshotter = "zfs"\nuse_local_image_pull = false', {}, True),
        ("2.1.9", ZFS, image_settings(use_local_image_pull=False), False),
        ("2.1.9", f'{ZFS}\n[[plugins."io.containerd.transfer.v1.local".unpack_config]]\nsnapshotter = "zfs"', {}, None),
    ],
)
def test_the_cri_pulls_by_itself_where_the_transfer_service_cannot_unpack(plan, version, theirs, given, local):
    planned = plan(version, theirs, containerd_config=given)
    assert planned.runtime_config["plugins"][IMAGES].get("use_local_image_pull") is local
    assert ("cannot pull images for the snapshotter zfs" in planned.warnings) is (local is False)


def test_a_drop_ins_snapshotter_counts_too(plan):
    planned = plan("2.2.3", drop_in=f'version = 3\n[plugins."{IMAGES}"]\nsnapshotter = "erofs"')
    assert planned.runtime_config["plugins"][IMAGES]["use_local_image_pull"] is True


@pytest.mark.parametrize(
    ("usage", "directory", "configured", "flags"),
    [
        ("--local", "/var/lib/containerd/io.containerd.snapshotter.v1.zfs", None, "--local --snapshotter=zfs"),
        ("--local", "/data/io.containerd.snapshotter.v1.native", "zfs", "--local --snapshotter=native"),
        ("--digests", "/var/lib/containerd-stargz-grpc", "stargz", "--snapshotter=stargz"),
    ],
)
def test_an_import_is_local_where_ctr_can_and_for_the_cris_snapshotter(
    tmp_path, monkeypatch, usage, directory, configured, flags
):
    ctr = tmp_path / "ctr"
    ctr.write_text(f'#!/bin/sh\ncase "$*" in *--help) echo {usage};; *) echo "$@" > "$0.called"; cat;; esac\n')
    ctr.chmod(0o755)
    monkeypatch.setattr(system, "PATH", f"{tmp_path}:{os.defpath}")
    reply = grpc.encode(1, grpc.encode(2, grpc.encode(1, directory.encode())))
    monkeypatch.setattr(grpc, "call", lambda *_: grpc.decode(reply))
    Runtime(f"unix://{tmp_path}/none").load(io.BytesIO(b"tar"), "a.tar", all_platforms=False, snapshotter=configured)
    assert (tmp_path / "ctr.called").read_text().endswith(f" import {flags} -\n")


@pytest.mark.parametrize(
    ("version", "theirs", "given", "imports"),
    [
        ("2.1.9", None, {}, None),
        ("2.2.0", None, {}, [CONF_D]),
        ("2.3.4", 'imports = ["/etc/mine.toml"]', {}, ["/etc/mine.toml", CONF_D]),
        ("2.2.0", 'imports = ["./conf.d/*"]', {}, ["./conf.d/*"]),
        ("2.2.0", 'imports = ["/etc/containerd/*.toml"]', {}, ["/etc/containerd/*.toml", CONF_D]),
        ("2.2.0", None, {"imports": []}, []),
        ("2.2.0", None, {"imports": None}, None),
    ],
)
def test_conf_d_is_imported_from_2_2_and_a_file_that_is_not_read_is_named(plan, version, theirs, given, imports):
    planned = plan(version, theirs, "version = 3", containerd_config=given)
    assert planned.runtime_config.get("imports") == imports
    assert (f"does not read {NVIDIA}" in planned.warnings) is (not imports)


def test_a_drop_in_that_undoes_a_setting_of_ours_is_named_without_its_values(plan):
    runc = f'version = 3\n[plugins."{RUNTIME}".containerd.runtimes.runc.options]\nSystemdCgroup = '
    assert plan("2.2.3", drop_in=runc + "true").warnings == ""
    assert f"{NVIDIA} overrides the role's options.SystemdCgroup" in plan("2.2.3", drop_in=runc + "false").warnings


@pytest.mark.parametrize(
    ("version", "theirs", "drop_in", "config_path"),
    [
        ("2.2.0", MIRRORS, None, ""),
        ("2.2.1", MIRRORS, None, ""),
        ("2.2.2", MIRRORS, None, None),
        ("2.1.9", MIRRORS, None, None),
        ("2.2.1", None, None, layout.REGISTRIES),
        ("2.3.4", None, f"version = 2\n{MIRRORS}", ""),
    ],
)
def test_old_style_mirrors_never_meet_a_config_path(plan, version, theirs, drop_in, config_path):
    registry = plan(version, theirs, drop_in).runtime_config["plugins"][IMAGES]["registry"]
    assert registry.get("config_path") == config_path


@pytest.mark.parametrize("version", ["1.7.28", "2.2.1"])
def test_the_remedy_for_inherited_mirrors_beside_containerd_registries_works(plan, version):
    registries = {"docker.io": {"mirrors": ["m"]}}
    assert "null does that" in plan(version, MIRRORS, containerd_registries=registries).problems
    without = {"plugins": {CRI: {"registry": {"mirrors": None}}}}
    written = plan(version, MIRRORS, containerd_registries=registries, containerd_config=without).written
    assert "mirrors" not in written[layout.CONTAINERD_CONFIG]


@pytest.mark.parametrize(
    ("version", "theirs", "drop_in", "variables", "words"),
    [
        ("2.2.0", None, "[broken", {}, f"{NVIDIA}: is not valid TOML"),
        ("2.2.0", None, MIRRORS, {"containerd_registries": {"r": {}}}, f"{NVIDIA} lists registry.mirrors"),
        ("2.2.0", MIRRORS, None, {"containerd_config": image_settings(registry={"config_path": "/c"})}, 'to ""'),
        ("2.2.0", None, None, {"containerd_config": {"imports": CONF_D}}, "imports is not a list"),
        ("2.2.0", f'version = 4\n[plugins."{SERVER}.grpc"]\ngid = 5', None, {}, "needs containerd 2.3"),
    ],
)
def test_a_config_that_containerd_would_refuse_or_ignore_is_refused(plan, version, theirs, drop_in, variables, words):
    (problem,) = plan(version, theirs, drop_in, **variables).findings.problems
    assert words in problem


def test_a_version_4_config_stays_at_4_with_its_debug_section(plan):
    config = plan("2.3.4", VERSION_4).runtime_config
    assert (config["version"], config["debug"]) == (4, {"level": "warn"})


@pytest.mark.parametrize(
    ("theirs", "drop_in"), [(VERSION_4, None), (None, "version = 4"), (f'[plugins."{SERVER}.ttrpc"]\ngid = 1', None)]
)
def test_in_version_4_the_old_sections_move_to_where_they_are_read(plan, theirs, drop_in):
    given = {"metrics": {"address": ":1"}, "grpc": {"tcp_address": ":2"}, "debug": {"address": "/d", "level": "info"}}
    config = plan(
        "2.3.4", theirs, drop_in, containerd_config=given, kubelet_container_runtime_endpoint="/run/c.sock"
    ).runtime_config
    addresses = {name: config["plugins"][f"{SERVER}.{name}"]["address"] for name in (*given, "grpc-tcp")}
    assert addresses == {"metrics": ":1", "grpc": "/run/c.sock", "grpc-tcp": ":2", "debug": "/d"}
    assert (config["version"], config["debug"], {"grpc", "metrics"} & set(config)) == (4, {"level": "info"}, set())


def test_a_section_that_their_version_4_ignored_is_not_brought_to_life(plan):
    assert f"{SERVER}.grpc" not in plan("2.3.4", 'version = 4\n[grpc]\naddress = "/x"').runtime_config["plugins"]


@pytest.fixture
def in_service(plan, monkeypatch):
    """A node whose config was written with no amendment, as the first release wrote it."""

    def joined(version, theirs=None):
        with monkeypatch.context() as patch:
            patch.setattr(amendments, "amended", lambda built, *_: built)
            return plan(version, theirs).applied()

    return joined


@pytest.mark.parametrize(
    ("version", "theirs", "released_digest", "warning"),
    [
        ("1.7.28", None, "d35b9dcb897d82ef", None),
        ("2.1.9", ZFS, "d40c1ad805c753a1", "set use_local_image_pull: true"),
        ("2.2.3", None, "32d1e1dc2d8e4044", None),
        ("2.3.4", VERSION_4, "389e13fab59ca3c9", None),
    ],
)
def test_a_node_in_service_keeps_its_config(plan, in_service, version, theirs, released_digest, warning):
    host = in_service(version, theirs)
    assert host.files[layout.CONTAINERD_CONFIG]["digest"].startswith(released_digest)
    again = plan(version, host=host)
    assert (again.plan.reasons, again.written, again.plan.restart) == ({}, {}, [])
    assert warning in again.warnings if warning else again.warnings == ""


def test_the_amendments_come_with_the_next_edit_and_then_stay(plan, in_service):
    edit = {"containerd_config": {"oom_score": 1}}
    edited = plan("2.2.3", host=in_service("2.2.3"), **edit)
    assert edited.runtime_config["imports"] == [CONF_D]
    assert plan("2.2.3", host=edited.applied(), **edit).plan.reasons == {}
    assert plan("2.2.3", host=edited.applied()).runtime_config["imports"] == [CONF_D]


def test_a_package_upgrade_that_stopped_the_cri_is_mended(plan, in_service):
    broken = replace(in_service("2.1.9", MIRRORS), runtime_name=None)
    assert plan("2.2.0", host=broken).runtime_config["plugins"][IMAGES]["registry"]["config_path"] == ""


def test_the_amendments_come_with_a_new_release(plan, planner, in_service):
    release = planner.file("c.tar", images.tar({f"bin/{name}": elf(content=name) for name in ("containerd", "ctr")}))
    upgraded = plan("2.1.9", host=in_service("2.1.9"), containerd_version="2.2.0", containerd_archive=release)
    assert upgraded.runtime_config["imports"] == [CONF_D]


@pytest.mark.parametrize(
    ("version", "glibc", "name"),
    [
        ("2.1.0", "2.28", "containerd-static"),
        ("2.3.4", "2.33", "containerd-static"),
        ("2.3.4", "2.4", "containerd-static"),
        ("2.3.4", "2.34", "containerd"),
        ("2.3.4", "2.41.9000", "containerd"),
        ("2.3.4", None, "containerd"),
        ("2.0.6", "2.28", "containerd"),
    ],
)
def test_an_old_glibc_gets_the_static_archive(version, glibc, name):
    source = archive.choose([], Version.parse(version, ""), replace(BLANK, glibc=glibc), Findings())
    url = f"https://github.com/containerd/containerd/releases/download/v{version}/{name}-{version}-linux-amd64.tar.gz"
    assert (source.location, source.checksum) == (url, f"sha256:{url}.sha256sum")


@pytest.mark.parametrize(("name", "warns"), [("containerd", True), ("containerd-static", False)])
def test_a_copy_of_the_usual_archive_gets_a_warning_on_an_old_glibc(plan, planner, name, warns):
    release = images.tar({f"bin/{program}": elf(content=program) for program in ("containerd", "ctr")})
    variables = {
        "containerd_version": "2.2.0",
        "containerd_archive": planner.file(f"{name}-2.2.0-linux-amd64.tar.gz", images.gzipped(release)),
    }
    planned = plan(None, host=replace(BLANK, glibc="2.31"), **variables)
    assert ("Use containerd-static-2.2.0-linux-amd64.tar.gz" in planned.warnings) is warns
