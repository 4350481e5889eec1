"""Which containerd and runc a host gets when the variables leave that open."""

import hashlib
from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.inspection import foreign
from ansible_collections.muster.kube.plugins.module_utils._host.containerd import choice
from ansible_collections.muster.kube.plugins.module_utils._host.containerd import config as containerd_config
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from ansible_collections.muster.kube.plugins.plugin_utils._roles import downloads
from support import images
from support.planning import BLANK, elf

ARCHIVE = "https://github.com/containerd/containerd/releases/download/v{0}/containerd-{0}-linux-amd64.tar.gz"
RUNC = "https://github.com/opencontainers/runc/releases/download/v1.5.2"
BARE = replace(BLANK, containerd_version=None, missing_tools=["runc"], active=[], enabled=[])
PROGRAMS = {f"/usr/local/bin/{name}" for name in ("containerd", "containerd-shim-runc-v2", "ctr")}
SIGNED = """-----BEGIN PGP SIGNED MESSAGE-----
Hash: SHA256

{other}  libseccomp-2.6.0.tar.gz
{digest}  runc.amd64
{other}  runc.arm64
-----BEGIN PGP SIGNATURE-----

iQIzBAEBCAAdFiEEXzbGxhtUYBJKdfWmnhiqJn3bjbQFAmkLZ5cACgkQnhiqJn3b
=Zm9v
-----END PGP SIGNATURE-----
"""


@pytest.fixture(autouse=True)
def upstream(monkeypatch):
    """Files by URL, in upstream's formats. They take the network's place."""
    runc = elf(content="runc")
    digests = {"digest": hashlib.sha256(runc).hexdigest(), "other": "0" * 64}
    files = {f"{RUNC}/runc.amd64": runc, f"{RUNC}/runc.sha256sum": SIGNED.format(**digests).encode()}
    for version in ("2.1.5", "2.3.7"):
        url = ARCHIVE.format(version)
        files[url] = images.gzipped(images.tar({path[11:]: elf(content=path + version) for path in PROGRAMS}))
        files[f"{url}.sha256sum"] = f"{hashlib.sha256(files[url]).hexdigest()}  {url.rpartition('/')[2]}\n".encode()
    monkeypatch.setattr(downloads, "download", lambda url, target: target.write_bytes(files[url]))
    return files


@pytest.fixture
def plan(planner):
    def planned(facts, **variables):
        return planner.plan(facts, **{"containerd_package": None, "kubelet_cluster_dns": "10.0.0.9", **variables})

    return planned


def release(planned):
    assert (planned.problems, planned.warnings) == ("", "")
    return next(change for change in planned.plan.changes if change.name == "containerd").part["notes"]["version"]


def test_a_blank_machine_gets_upstreams_containerd_and_runc_with_no_warning(plan, planner):
    planned = plan(BARE)
    assert PROGRAMS | {"/usr/local/sbin/runc", f"{layout.UNITS}/{layout.CONTAINERD}"} < set(planned.written)
    assert (release(planned), planned.runtime_config["version"]) == ("2.3.7", 3)
    assert (planned.plan.packages, planner.warnings) == ([], [])
    assert plan(replace(planned.applied(), containerd_version="2.3.7", missing_tools=[])).plan.reasons == {}


@pytest.mark.parametrize("url", [ARCHIVE.format("2.3.7"), f"{RUNC}/runc.amd64"])
def test_a_download_that_upstreams_checksum_file_does_not_vouch_for_is_refused(plan, upstream, url):
    upstream[url] += b"\0"
    assert f"{url} has the checksum" in plan(BARE).problems


@pytest.mark.parametrize(
    ("has", "facts", "variables", "gets"),
    [
        ("1.4.13", {}, {}, "2.3.7"),
        ("1.6.20", {}, {}, "2.3.7"),
        ("1.7.24", {}, {}, "2.3.7"),
        ("2.1.9", {}, {}, None),
        ("2.1.9", {}, {"server": "1.36.0"}, "2.3.7"),
        ("1.6.20", {"containerd_users": ["Docker"]}, {}, None),
        ("1.6.20", {"containerd_users": ["Docker"]}, {"containerd_version": "2.3.7"}, "2.3.7"),
        ("1.6.20", {"edited_runtime_config": "oom_score = 1"}, {"containerd_takeover": True}, None),
        ("1.6.20", {}, {"containerd_manage_config": False}, None),
        ("1.6.20", {}, {"containerd_package": "containerd", "server": "1.36.0"}, None),
        ("1.6.20", {}, {"containerd_package": "containerd", "containerd_version": "2.1.5"}, "2.1.5"),
    ],
)
def test_a_blank_machines_old_containerd_gives_way_unless_somebody_relies_on_it(plan, has, facts, variables, gets):
    assert release(plan(replace(BLANK, containerd_version=has, **facts), **variables)) == gets


@pytest.mark.parametrize(
    ("facts", "variables", "words"),
    [
        ({"containerd_users": ["Docker"]}, {}, "Docker may depend on it"),
        ({}, {"containerd_manage_config": False}, "containerd_manage_config is false"),
    ],
)
def test_somebody_elses_containerd_that_is_too_old_for_the_kubelet_is_refused(plan, facts, variables, words):
    (problem,) = plan(replace(BLANK, **facts), server="1.36.0", **variables).findings.problems
    assert words in problem
    assert "kubelet 1.36 wants containerd 2.2 or newer" in problem
    assert 'containerd_version: "2.3.7"' in problem


@pytest.mark.parametrize("server", ["1.34.3", "1.36.0"])
def test_a_node_in_service_keeps_the_package_that_it_has(plan, planner, upstream, server):
    upstream.clear()
    node = planner.joined(replace(BLANK, containerd_version="1.6.20"), server=server, kubelet_cluster_dns="10.0.0.9")
    again = plan(node, server=server)
    assert (again.plan.reasons, release(again)) == ({}, None)


def test_a_newer_default_leaves_a_node_on_its_releases(plan, monkeypatch):
    node = replace(plan(BARE).applied(), containerd_version="2.3.7", missing_tools=[])
    monkeypatch.setattr(choice, "DEFAULT", Version(2, 6, 0))
    monkeypatch.setattr(choice, "RUNC", Version(1, 9, 0))
    assert plan(node).plan.reasons == {}


@pytest.mark.parametrize(
    ("has", "before", "after", "gets"),
    [
        ("1.6.20", "1.33.4", "1.34.3", None),
        ("1.6.20", "1.34.3", "1.35.0", "2.3.7"),
        ("1.7.24", "1.34.3", "1.35.0", None),
        ("1.7.24", "1.35.0", "1.36.0", "2.3.7"),
        ("2.2.1", "1.35.0", "1.36.0", None),
    ],
)
def test_a_node_moves_with_the_drain_of_a_kubelet_that_needs_it(plan, planner, has, before, after, gets):
    node = planner.joined(replace(BLANK, containerd_version=has), server=before)
    planned = plan(node, server=after, kubelet_version=after, kubelet_allow_upgrade=True)
    assert release(planned) == gets
    assert planned.plan.reasons.get(f"containerd {has} to 2.3.7") == (gets and "drain")


def test_an_interrupted_move_is_not_taken_for_a_new_enough_package(plan, planner):
    node = planner.joined(server="1.35.0")
    upgrade = {"server": "1.36.0", "kubelet_version": "1.36", "kubelet_allow_upgrade": True}
    node.parts["containerd"]["files"] = plan(node, **upgrade).applied().parts["containerd"]["files"]
    assert release(plan(replace(node, containerd_version="2.3.7", interrupted=True), **upgrade)) == "2.3.7"


def test_a_controller_that_is_given_the_archive_downloads_nothing(plan, planner, upstream):
    archive = planner.file("containerd.tgz", upstream[ARCHIVE.format("2.3.7")])
    upstream.clear()
    assert plan(BARE, containerd_version="2.3.7", containerd_archive=archive).plan.packages == ["runc"]


def test_a_node_whose_config_is_version_4_is_not_restarted_for_that(plan, monkeypatch):
    build = containerd_config.build
    with monkeypatch.context() as patch:
        patch.setattr(containerd_config, "build", lambda *given: {**build(*given), "version": 4})
        node = plan(replace(BLANK, containerd_version="2.3.4")).applied()
    assert plan(node).plan.reasons == {}
    assert plan(node, containerd_config={"oom_score": 1}).runtime_config["version"] == 3


@pytest.mark.parametrize(
    ("paths", "users"),
    [
        (["run/containerd/io.containerd.runtime.v2.task/k8s.io/a"], []),
        (["usr/sbin/dockerd"], ["Docker"]),
        (["run/containerd/io.containerd.runtime.v2.task/moby/a"], ["Docker"]),
        (["run/containerd/io.containerd.runtime.v2.task/default/a"], ["the containers in its namespace default"]),
    ],
)
def test_containerds_other_users_are_found(tmp_path, paths, users):
    for path in paths:
        (tmp_path / path).mkdir(parents=True)
    assert foreign.containerd_users(str(tmp_path)) == users
