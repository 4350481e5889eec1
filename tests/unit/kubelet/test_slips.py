"""What preflight makes of a wrong letter in a variable's name, a CNI config or a quantity."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._spelling import slip_of
from support.planning import DEFAULTS

KUBESPRAYS = """
    kubelet_config_dir kubelet_bind_address kubelet_node_labels kubelet_config_extra_args kubelet_healthz_bind_address
    kubelet_max_pods kubelet_cgroup_driver kubelet_checksums kubelet_download_url kubelet_custom_flags kubelet_status
    containerd_registries_mirrors containerd_archive_checksum containerd_package_state containerd_cfg_dir
    container_version containers_config
"""


@given(st.sampled_from(sorted(DEFAULTS)), st.data())
def test_one_dropped_doubled_wrong_or_swapped_letter_is_a_slip_in_any_case(meant, data):
    at = data.draw(st.integers(0, len(meant) - 2))
    head, one, two, tail = meant[:at], meant[at], meant[at + 1], meant[at + 2 :]
    typed = head + data.draw(st.sampled_from([two, one * 2 + two, "x" + two, two + one])) + tail
    assume(typed != meant and not typed.startswith("container_"))
    assert slip_of(typed, [meant]) == slip_of(typed.upper(), [meant]) == meant


@pytest.mark.parametrize("name", [*KUBESPRAYS.split(), *DEFAULTS])
def test_neither_another_tools_variable_nor_one_of_ours_is_a_slip(name):
    assert slip_of(name, set(DEFAULTS) - {name}) is None


@pytest.mark.parametrize(
    ("plugin", "problem", "warning"),
    [
        ({"type": "bridge"}, "", ""),
        ({"type": "brige"}, "no CNI plugin 'brige'. Did you mean 'bridge'?", ""),
        ({"type": "bridge", "ipam": {"type": "bridg"}}, "no CNI plugin 'bridg'", ""),
        ({"type": "calico"}, "", "which the host will not have unless a DaemonSet brings it"),
        ({"typ": "bridge"}, "", "has no type"),
    ],
)
def test_a_cni_config_is_held_to_the_plugins_that_the_host_will_have(planner, plugin, problem, warning):
    planned = planner.plan(kubelet_cni_config=[{"name": "pods", "plugins": [plugin]}], kubelet_cluster_dns="10.0.0.1")
    said = " ".join(each for each in planned.findings.warnings if each.startswith("kubelet_cni_config"))
    assert (bool(planned.problems), bool(said)) == (bool(problem), bool(warning))
    assert problem in planned.problems
    assert warning in said


@pytest.mark.parametrize(
    "config",
    [
        {"kubeReserved": {"memory": "500MB"}},
        {"systemReserved": {"cpu": "1 core"}},
        {"evictionHard": {"memory.available": "100mi"}},
        {"evictionSoft": {"nodefs.available": "110%"}},
        {"evictionMinimumReclaim": {"imagefs.available": "2GB"}},
        {"containerLogMaxSize": "10MiB"},
        {"qosReserved": {"memory": "50"}},
        {"reservedMemory": [{"numaNode": 0, "limits": {"memory": "1gb"}}]},
    ],
)
def test_a_quantity_that_the_kubelet_would_refuse_is_refused_first(planner, config):
    assert f"kubelet_config.{next(iter(config))}" in planner.plan(kubelet_config=config).problems


def test_quantities_reach_the_kubelet_as_they_were_written(planner):
    config = {"kubeReserved": {"cpu": 0.5, "memory": "1e9", "pid": 1000}, "evictionHard": {"nodefs.available": "7.5%"}}
    written = planner.plan(kubelet_config=config).config
    assert written["kubeReserved"] == {"cpu": "0.5", "memory": "1e9", "pid": "1000"}
    assert written["evictionHard"]["nodefs.available"] == "7.5%"
