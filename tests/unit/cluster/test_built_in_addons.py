"""`metrics`, `storage` and `load_balancer`, as people write them."""

import json

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._control_plane.in_cluster import addons
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import render
from support.candidates import spec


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


def test_false_removes_an_add_on_and_an_option_that_is_left_out_leaves_it(tmp_path):
    found = addons.built_in(spec(metrics="no", storage="yes"), render, tmp_path)
    assert [(each.spec.name, bool(each.spec.source)) for each in found] == [
        ("muster-metrics", False),
        ("muster-storage", True),
    ]


def test_a_path_stays_text(tmp_path):
    folder = """/srv/it's "a": {b} #c $d"""
    (addon,) = addons.built_in(spec(storage={"path": folder}), render, tmp_path)
    with open(addon.spec.source.location) as file:
        (config,) = (each for each in yaml.safe_load_all(file) if each and each["kind"] == "ConfigMap")
    assert json.loads(config["data"]["config.json"])["nodePathMap"][0]["paths"] == [folder]
