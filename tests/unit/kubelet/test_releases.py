"""What differs between releases of the kubelet and of the CNI plugins."""

from dataclasses import replace

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._host.sources import Source
from support.planning import BLANK, elf

PORTMAP = f"{layout.CNI_BIN}/portmap"


@pytest.mark.parametrize(
    ("variables", "last", "first_without", "words"),
    [
        ({"kubelet_extra_args": "--keep-terminated-pod-volumes"}, "1.30.3", "1.33.4", "--keep-terminated-pod-volumes"),
        ({"kubelet_extra_args": ["--cloud_config /c"]}, "1.33.4", "1.34.3", "no longer has --cloud-config"),
        ({"kubelet_extra_args": "--containerd /run/c.sock"}, "1.36.0", "1.37.0", "no longer has --containerd"),
        ({"kubelet_extra_args": "--storage-driver-password=s3cret"}, "1.36.0", "1.37.0", "--storage-driver-password"),
        ({"kubelet_extra_args": "--cloud-provider=aws"}, "1.30.3", "1.33.4", "--cloud-provider=external"),
        ({"kubelet_extra_args": "--feature-gates A=true,AppArmor=true"}, "1.30.3", "1.33.4", "gate AppArmor"),
        ({"kubelet_feature_gates": ["CPUManager"]}, "1.30.3", "1.33.4", "no longer has the gate CPUManager"),
        ({"shared": {"featureGates": {"KMSv2": True}}}, "1.30.3", "1.33.4", "featureGates.KMSv2: null"),
    ],
)
def test_what_the_next_kubelet_lacks_is_refused_before_the_upgrade(planner, variables, last, first_without, words):
    joined = planner.joined(server=last, **variables)
    upgrade = planner.plan(
        joined, server=first_without, pool={"version": first_without, "allow_upgrade": True}, **variables
    )
    (problem,) = upgrade.findings.problems
    assert words in problem
    assert "s3cret" not in problem


def test_what_the_newest_kubelet_still_takes_passes(planner):
    variables = {
        "kubelet_extra_args": "--housekeeping-interval=5s --cloud-provider=external --provider-id=containerd",
        "kubelet_config": {"featureGates": {"KMSv2": None}},
    }
    assert planner.plan(server="1.37.0", shared={"featureGates": {"KMSv2": True}}, **variables).problems == ""


@pytest.mark.parametrize("variables", [{}, {"kubelet_version": "1.38"}, {"kubelet_binary": None}])
def test_a_release_beyond_the_table_is_refused_by_name_before_any_download(planner, variables):
    (problem,) = planner.plan(server="1.38.0", **variables).findings.problems
    assert problem.startswith("kubelet_version: Kubernetes 1.38 is newer than this release of muster.kube knows.")
    assert planner.plan(server="1.38.0", kubelet_version="1.37").problems == ""


def test_cgroup_v1_is_refused_from_1_35_unless_it_is_allowed_and_one_setting_serves_every_kubelet(planner):
    old, allowed = replace(BLANK, cgroup_version=1), {"kubelet_config": {"failCgroupV1": False}}
    assert planner.plan(old, server="1.34.3").problems == ""
    assert "cgroup v1, which kubelet 1.35.0 refuses" in planner.plan(old, server="1.35.0").problems
    assert planner.plan(old, server="1.37.0", **allowed).config["failCgroupV1"] is False
    assert planner.plan(old, server="1.37.0", shared={"failCgroupV1": False}).config["failCgroupV1"] is False
    assert "failCgroupV1" not in planner.plan(old, server="1.30.3", **allowed).config
    assert "needs kubelet 1.31" in planner.plan(server="1.30.3", kubelet_config={"failCgroupV1": True}).problems


@pytest.mark.parametrize("runtime", ["containerd", "remote"])
def test_a_new_node_gets_the_sandbox_image_of_its_release_and_one_in_service_keeps_its_own(planner, runtime):
    host, variables = replace(BLANK, runtime_name="containerd"), {"kubelet_container_runtime": runtime}
    assert planner.plan(host, server="1.36.0", **variables).plan.seeding.sandbox == "registry.k8s.io/pause:3.10.2"
    # Every release had this default once.
    joined = planner.joined(host, server="1.36.0", kubelet_sandbox_image="registry.k8s.io/pause:3.10.1", **variables)
    assert planner.plan(joined, server="1.36.0", **variables).plan.reasons == {}


def test_an_inherited_flag_is_kept_until_a_kubelet_lacks_it_and_then_left_out_with_a_warning(planner):
    flags = {"keep-terminated-pod-volumes": "true", "feature-gates": "AppArmor=true,NodeSwap=true", "max-pods": "7"}
    theirs = replace(BLANK, foreign={"version": "v1.30.3", "flags": flags, "config": ""})
    taken = planner.plan(theirs, server="1.33.4", kubelet_takeover=True)
    assert [name for name, value in flags.items() if f"--{name}={value}" not in taken.unit] == []
    assert "no longer has" not in taken.warnings

    upgrade = {"server": "1.33.4", "kubelet_version": "1.33", "kubelet_allow_upgrade": True}
    upgraded = planner.plan(taken.applied(), **upgrade)
    assert "had --keep-terminated-pod-volumes, the feature gate AppArmor, which kubelet 1.33.4" in upgraded.warnings
    kept = [word in upgraded.unit for word in ("keep-terminated", "--feature-gates=NodeSwap=true", "--max-pods=7")]
    assert kept == [False, True, True]
    settled = planner.plan(upgraded.applied(), **upgrade)
    assert (settled.plan.reasons, settled.warnings) == ({}, "")


def test_an_inherited_cloud_provider_is_refused_and_can_be_overridden(planner):
    theirs = replace(BLANK, foreign={"version": "v1.30.3", "flags": {"cloud-provider": "gce"}, "config": ""})
    upgrade = {"kubelet_takeover": True, "kubelet_version": "1.34", "kubelet_allow_upgrade": True}
    assert "--cloud-provider=gce" in planner.plan(theirs, **upgrade).problems
    assert planner.plan(theirs, kubelet_extra_args="--cloud-provider=external", **upgrade).problems == ""


@pytest.fixture
def downloads(planner, monkeypatch):
    """The URLs that plans ask for. Each release of the reference plugins is played by a folder."""
    asked, programs = [], planner.supplies.programs
    for release in ("1.8.0", "1.9.1"):
        planner.file(f"v{release}/portmap", elf(content=release))

    def offline(source, arch):
        if source.location.startswith("https://"):
            asked.append(source.location)
            assert source.checksum == f"sha256:{source.location}.sha256"
            source = Source(source.option, source.location.split("/")[-2])
        return programs(source, arch)

    monkeypatch.setattr(planner.supplies, "programs", offline)
    return asked


def url(release):
    base = "https://github.com/containernetworking/plugins/releases/download"
    return f"{base}/v{release}/cni-plugins-linux-amd64-v{release}.tgz"


def test_a_new_node_gets_cni_plugins_1_9_1_and_keeps_them(planner, downloads):
    first = planner.plan(kubelet_cni_packages=None)
    assert "v1.9.1" in first.written[PORTMAP].path
    assert planner.plan(first.applied(), kubelet_cni_packages=None).plan.reasons == {}
    assert set(downloads) == {url("1.9.1")}


def test_a_node_with_cni_plugins_1_8_0_gets_the_new_ones_with_no_restart(planner, downloads):
    planned = planner.plan(planner.joined(kubelet_cni_packages=["v1.8.0"]), kubelet_cni_packages=None)
    assert (planned.plan.level, "v1.9.1" in planned.written[PORTMAP].path) == ("quiet", True)


def test_a_node_whose_plugins_all_gave_way_stays_as_it_is(planner, downloads):
    theirs = replace(BLANK, files={PORTMAP: {"digest": None, "mode": 0o755, "root": True}})
    assert planner.plan(planner.joined(theirs, kubelet_cni_packages=[]), kubelet_cni_packages=None).plan.reasons == {}
