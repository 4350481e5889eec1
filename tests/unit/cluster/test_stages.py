"""The steps of an upgrade and of turning encryption on, and when a certificate is due."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.trials import deprecated_apis
from ansible_collections.muster.kube.plugins.module_utils._control_plane.rounds import stages, upgrade
from ansible_collections.muster.kube.plugins.module_utils._control_plane.rounds.renewal import DAY, KUBELET, Expiry
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support.candidates import member, spec


def versions(written):
    return [Version.parse(each, "") for each in written.split()]


def releases(declared, running):
    def newest(wanted):
        return Version(1, wanted.minor, 9 if wanted.patch is None else wanted.patch)

    return " ".join(map(str, upgrade.releases(Version.parse(declared, ""), versions(running), newest)))


@pytest.mark.parametrize(
    ("declared", "running", "expected"),
    [
        ("1.34", "1.34.0 1.34.0", ""),
        ("1.34.3", "1.34.0", "1.34.3"),
        ("1.34", "1.32.3", "1.33.9 1.34.9"),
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


def pinned(tag):
    return {"kubeadm_config": {"ClusterConfiguration": {"etcd": {"local": {"imageTag": tag}}}}}


def steps(to, tags, **declared):
    members = [member(host, release="1.32.3", etcd_tag=tag) for host, tag in zip("abc", tags.split(), strict=False)]
    found = stages.of_the_configuration(spec(encrypt_secrets=False, **declared), members, versions(to), rewritten=False)
    return [str(each.etcd_tag or each.release or each.kind) for each in found]


def test_etcd_reaches_3_5_26_before_the_release_that_brings_3_6():
    assert steps("1.33.4 1.34.3", "3.5.16-0") == ["1.33.4", "3.5.26-0", "1.34.3", "settle"]
    assert steps("1.34.3", "3.5.26-0 3.5.21-0") == ["3.5.26-0", "1.34.3", "settle"]
    assert steps("", "3.5.21-0", **pinned("3.6.5-0")) == ["3.5.26-0", "settle"]


def test_etcd_takes_no_step_that_it_does_not_need():
    assert steps("1.34.3", "3.5.30-0 3.6.5-0") == ["1.34.3", "settle"]
    assert steps("1.34.3", "3.5.21-0", **pinned("3.5.21-0")) == ["1.34.3", "settle"]
    assert steps("1.33.4", "3.5.16-0") == ["1.33.4", "settle"]


def test_etcd_goes_back_only_while_a_member_still_runs_the_earlier_minor():
    assert steps("", "3.6.5-0 3.5.30-0", **pinned("3.5.30-0")) == ["settle"]
    with pytest.raises(InputError, match=r"every member runs etcd 3\.6"):
        steps("", "3.6.5-0 3.6.5-0", **pinned("3.5.30-0"))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ([None, None], "read write rewrite"),
        ([layout.DECRYPTION, None], "read write rewrite"),
        ([layout.ENCRYPTION, layout.DECRYPTION], "write rewrite"),
        ([layout.ENCRYPTION, layout.ENCRYPTION], "rewrite"),
    ],
)
def test_no_server_encrypts_until_all_can_read(files, expected):
    def applied(file):
        flags = [{"name": "encryption-provider-config", "value": file}] if file else []
        return {"ClusterConfiguration": {"apiServer": {"extraArgs": flags}}}

    members = [member(host, applied=applied(file)) for host, file in zip("ab", files, strict=True)]
    found = stages.of_the_configuration(spec(), members, [], rewritten=False)
    assert " ".join(each.encryption or each.kind for each in found[:-1]) == expected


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
