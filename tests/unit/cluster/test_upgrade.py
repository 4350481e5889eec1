"""The steps of an upgrade, and when a certificate is due."""

import re

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent.checks.health import telling_lines
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane import image_tags
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.trials import deprecated_apis
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import upgrade
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.renewal import DAY, KUBELET, Expiry
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support.candidates import spec
from support.control_plane_model import built, etcd_tag


def versions(written):
    return [Version.parse(each, "") for each in written.split()]


def releases(declared, running):
    return " ".join(map(str, upgrade.releases(Version.parse(declared, ""), versions(running))))


@pytest.mark.parametrize(
    ("declared", "running", "expected"),
    [
        ("1.34", "1.34.0 1.34.0", ""),
        ("1.34.3", "1.34.0", "1.34.3"),
        ("1.34", "1.32.3", "1.33 1.34"),
        ("1.34.1", "1.32.3 1.33.4", "1.33.4 1.34.1"),
        ("1.34", "1.33.4 1.34.3", "1.34.3"),
    ],
)
def test_every_minor_is_gone_through_and_a_step_that_has_begun_is_finished(declared, running, expected):
    assert releases(declared, running) == expected


@pytest.mark.parametrize(("declared", "running"), [("1.33", "1.34.0"), ("1.34.0", "1.34.3"), ("1.32", "1.32.3 1.33.4")])
def test_a_downgrade_is_refused(declared, running):
    with pytest.raises(InputError, match="would be a downgrade"):
        releases(declared, running)


def test_a_kubelet_may_fall_three_minors_behind_and_no_more():
    upgrade.refuse_skew(Version(1, 34, 3), {"n": Version(1, 31, 0)})
    with pytest.raises(InputError, match=r"n \(1\.30\.3\).*no further than 1\.33"):
        upgrade.refuse_skew(Version(1, 34, 3), {"n": Version(1, 30, 3), "m": Version(1, 33, 0)})


def steps(release, to, tags, was=None, **declared):
    """The etcd tags and the releases that a cluster goes through. `was` is how it was declared when it was built."""
    site = built(version=release, **was or {})
    for machine, tag in zip(map(site.machines.get, "abc"), (tags.split() * 3)[:3], strict=True):
        machine.etcd_tag = tag
    site.declared.pop("kubeadm_config", None)
    site.declare(version=to, **declared)
    found = re.findall(r"(?:etcd|servers) to ([^,;]+)", ";".join(site.run()))
    return [each.removesuffix(".9") for each in found]


@pytest.mark.parametrize(
    ("release", "to", "tags", "declared", "expected"),
    [
        ("1.32", "1.34", "3.5.16-0", {}, "1.33 3.5.32-0 1.34"),
        ("1.33", "1.34", "3.5.32-0 3.5.26-0", {}, "3.5.32-0 1.34"),
        ("1.34", "1.37", "3.5.30-0", {}, "3.5.32-0 1.35 1.36 3.6.11-0 1.37"),
        ("1.36", "1.37", "3.6.11-0 3.6.8-0", {}, "3.6.11-0 1.37"),
        ("1.32", "1.32", "3.5.21-0", etcd_tag("3.6.5-0"), "3.5.32-0"),
        ("1.34", "1.35", "3.5.21-0", etcd_tag("3.7.0-0"), "3.5.32-0 3.6.11-0 1.35"),
        # None that it does not need.
        ("1.32", "1.33", "3.5.16-0", {}, "1.33"),
        ("1.33", "1.34", "3.5.21-0", etcd_tag("3.5.21-0"), "1.34"),
        ("1.35", "1.37", "3.6.17-0", {}, "1.36 1.37"),
        ("1.36", "1.37", "3.6.8-0", etcd_tag("3.6.8-0"), "1.37"),
        # A move that has begun is finished, and takes no member back.
        ("1.33", "1.34", "3.5.26-0 3.6.5-0", {}, "1.34"),
        ("1.36", "1.37", "3.6.8-0 3.7.0-0", {}, "1.37"),
    ],
)
def test_etcd_reaches_the_patch_that_its_next_series_wants_first(release, to, tags, declared, expected):
    assert steps(release, to, tags, **declared) == expected.split()


def test_a_tag_that_is_taken_out_leads_through_the_step_too():
    assert steps("1.34", "1.34", "3.5.21-0", was=etcd_tag("3.5.21-0")) == ["3.5.32-0"]
    assert steps("1.34", "1.34", "3.5.21-0") == []


def test_an_adopted_clusters_own_tag_counts_until_it_is_set_to_null():
    adopted = {"documents": etcd_tag("3.5.21-0")["kubeadm_config"]}
    assert [upgrade.pinned_etcd(spec(**each), adopted) for each in ({}, etcd_tag(None))] == ["3.5.21-0", ""]


def test_an_etcd_that_lacks_the_flags_of_a_kubeadm_on_the_way_is_refused():
    with pytest.raises(InputError, match=r"kubeadm 1\.33 gives it.* 3\.5 or 3\.6\."):
        steps("1.32", "1.34", "3.5.21-0", **etcd_tag("3.7.0-0"))
    with pytest.raises(InputError, match=r"etcd 3\.5\.21-0 does not take the flags that kubeadm 1\.36 gives it"):
        steps("1.34", "1.36", "3.5.21-0", **etcd_tag("3.5.21-0"))


def test_an_upgrade_brings_the_images_of_etcds_steps_and_none_older_than_what_runs():
    named = [["k/kube-apiserver:v1.36.3", "k/etcd:3.6.8-0"], ["k/kube-apiserver:v1.37.2", "k/etcd:3.7.0-0"]]

    def etcds(*running):
        return " ".join(each[7:] for images in upgrade.needed_images(named, running) for each in images[1:])

    assert etcds(3, 5, 21) == "3.5.32-0 3.6.8-0 3.6.11-0 3.7.0-0"
    assert etcds(3, 6, 17) == "3.7.0-0"
    assert etcds(3, 7, 0) == ""


@pytest.mark.parametrize(
    ("backed_up", "declared", "pinned"),
    [("3.6.11-0", None, ""), ("3.7.0-0", None, "3.7.0-0"), ("3.6.8-0", "3.7.0-0", "3.6.8-0"), ("", None, "")],
)
def test_a_snapshot_comes_back_on_the_series_of_etcd_that_wrote_it(backed_up, declared, pinned):
    given = spec(**etcd_tag(declared))
    assert upgrade.pinned_etcd(upgrade.as_backed_up(given, {}, Version(1, 36, 3), backed_up), {}) == pinned


def test_etcd_is_tried_with_the_users_flags():
    declared = spec(kubeadm_config={"ClusterConfiguration": {"etcd": {"local": {"extraArgs": {"experimental-a": 1}}}}})
    assert upgrade.commands(declared.kubeadm_config, ["k/etcd:3.7.0-0"]) == {
        "k/etcd:3.7.0-0": ["etcd", "--experimental-a=1"]
    }


@pytest.mark.parametrize(
    "said", ["flag provided but not defined: -experimental-a", 'invalid value "A=true" for flag -feature-gates: no']
)
def test_etcds_word_on_a_bad_flag_is_shown_and_not_its_usage(said):
    assert telling_lines([said, "Usage:", "", "  etcd [flags]", "    Start an etcd server."]) == [said]


@pytest.mark.parametrize(
    ("tags", "program"),
    [
        ("3.5.16-0 3.5.21-0 3.5.32-0 v3.5.24", "etcdctl"),
        ("3.6.1-1 3.6.4-0", "etcdctl-3.5.21"),
        ("v3.6.4 3.6.5-0 3.6.11-0 3.7.0-0 latest", "etcdutl"),
    ],
)
def test_a_snapshot_is_restored_by_a_program_that_upstreams_image_holds(tags, program):
    assert set(map(image_tags.restorer, tags.split())) == {program}


def test_etcd_goes_back_only_while_a_member_still_runs_the_earlier_minor():
    assert steps("1.34", "1.34", "3.6.5-0 3.5.30-0", **etcd_tag("3.5.30-0")) == []
    with pytest.raises(InputError, match=r"every member runs etcd 3\.6"):
        steps("1.34", "1.34", "3.6.5-0 3.6.5-0", **etcd_tag("3.5.30-0"))


def test_only_an_api_that_the_target_lacks_is_in_the_way():
    def line(resource, removed):
        labels = f'group="a.io",removed_release="{removed}",resource="{resource}",subresource="",version="v1beta1"'
        return f"apiserver_requested_deprecated_apis{{{labels}}} 1\n"

    used = deprecated_apis("# HELP\n" + line("old", "1.34") + line("later", "1.35") + line("forever", ""))
    (problem,) = upgrade.removed_apis(used, Version(1, 34, 3), "prod")
    assert "clients still use a.io/v1beta1 old (removed in 1.34). " in problem


@pytest.mark.parametrize(
    ("name", "lifetime", "left", "renew_before", "due"),
    [
        ("apiserver", 365, 61, None, False),
        ("apiserver", 365, 59, None, True),
        ("apiserver", 365, -1, 0, True),
        ("apiserver", 365, 364, 400 * DAY, True),
        ("apiserver", 30, 29, None, False),
        ("apiserver", 30, 9, None, True),
        (KUBELET, 365, 59, None, False),
        (KUBELET, 365, 30, None, True),
    ],
)
def test_when_a_certificate_is_due(name, lifetime, left, renew_before, due):
    assert Expiry(name, (left - lifetime) * DAY, left * DAY, is_ca=False).is_due(renew_before, 0) is due
