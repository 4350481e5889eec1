"""`metrics`, `storage` and `load_balancer`, as people write them."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._control_plane.config import addressing
from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster import addons
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support.candidates import blank, member, spec
from support.control_plane_model import built


@pytest.mark.parametrize(
    "written",
    [
        ["192.168.1.200-192.168.1.207"],
        "192.168.1.200 - 192.168.1.207",
        "192.168.1.200\N{EN DASH}192.168.1.207",
        "192.168.1.200-207",
        "192.168.1.200/29",
        "192.168.1.200-206, 192.168.1.207",
        ["192.168.1.200-205", "192.168.1.203-207"],
    ],
)
def test_addresses_are_taken_in_any_usual_form(written):
    assert spec(load_balancer={"addresses": written}).built_in == {"load_balancer": ["192.168.1.200/29"]}


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"load_balancer": True}, "load_balancer.addresses: is missing"),
        ({"load_balancer": {"adresses": []}}, "Did you mean 'addresses'"),
        ({"load_balancer": {"addresses": "192.168.1.220-200"}}, "ends before it begins"),
        ({"load_balancer": {"addresses": "192.168.1.200/24"}}, "is not a subnet"),
        ({"load_balancer": {"addresses": "192.168.1.200-300"}}, "load_balancer.addresses: "),
        ({"load_balancer": {"addresses": "fd00::1"}}, "is IPv6"),
        ({"storage": {"path": "volumes"}}, "is not an absolute path"),
        ({"storage": {"path": "//var/../etc/"}}, "/etc is the system's"),
        ({"storage": {"path": "/"}}, "/ is the system's"),
        ({"metrics": "maybe"}, "muster_cluster.metrics: "),
        ({"addons": [{"name": "muster-storage", "manifest": "a.yml"}]}, "a part of the cluster itself"),
    ],
)
def test_a_bad_value_is_refused_by_name(option, words):
    with pytest.raises(MusterError, match=words):
        spec(**option)


def built_in(folder, fixed=None, provider="addon", **options):
    cluster = SimpleNamespace(spec=spec(**options), fixed=fixed or {}, built=SimpleNamespace(provider=provider))
    return list(addons.built_in(SimpleNamespace(cluster=cluster, plans_hosts=True), render, folder))


def objects_of(addon):
    return {each["kind"]: each for each in yaml.safe_load_all(Path(addon.spec.source.location).read_text()) if each}


@pytest.mark.parametrize(
    ("provider", "policy", "kind"),
    [
        ("vxlan", True, "DaemonSet"),
        ("addon", True, "DaemonSet"),
        ("vxlan", False, "ValidatingAdmissionPolicy"),
        ("routed", None, "ValidatingAdmissionPolicy"),
    ],
)
def test_a_policy_is_enforced_or_warned_of(tmp_path, provider, policy, kind):
    (addon,) = built_in(tmp_path, {"policy": policy}, provider)
    assert set(objects_of(addon)) & {"DaemonSet", "ValidatingAdmissionPolicy"} == {kind}


@pytest.mark.parametrize(
    ("host", "network", "expected"),
    [
        (blank("a"), {}, True),
        (blank("a"), {"policy": "no"}, False),
        (blank("a"), {"provider": "addon"}, None),
        (member("a"), {}, None),
        (member("a"), {"policy": True}, True),
        (member("a", fixed={"policy": True}), {}, True),
        (member("a", fixed={"policy": True}), {"policy": False}, False),
    ],
)
def test_only_a_new_cluster_gets_the_enforcer_unasked(host, network, expected):
    declared = spec(network=network)
    built = addressing.describe(declared, [host], host)
    assert addressing.fixed_settings(declared, built, [host]).get("policy") is expected


def test_false_removes_an_add_on_and_an_option_that_is_left_out_leaves_it(tmp_path):
    found = built_in(tmp_path, metrics="no", storage="yes")
    assert [(each.spec.name, bool(each.spec.source)) for each in found] == [
        ("muster-metrics", False),
        ("muster-storage", True),
    ]


def test_a_path_stays_text(tmp_path):
    folder = """/srv/it's "a": {b} #c $d"""
    (addon,) = built_in(tmp_path, storage={"path": folder})
    config = objects_of(addon)["ConfigMap"]
    assert json.loads(config["data"]["config.json"])["nodePathMap"][0]["paths"] == [folder]


@pytest.mark.parametrize(
    ("addresses", "owner"),
    [("10.0.0.2-2", "b"), ("10.0.0.90-110", "virtual_ip"), ("10.244.9.0/29", "network.pod_subnet")],
)
def test_addresses_that_are_in_use_are_refused(addresses, owner):
    site = built(virtual_ip="10.0.0.100")
    site.declared["load_balancer"] = {"addresses": addresses}
    with pytest.raises(MusterError, match=f"which belongs to {owner}\\. Name free addresses"):
        site.run()
