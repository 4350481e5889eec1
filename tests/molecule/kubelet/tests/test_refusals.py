"""Check mode and bad input. Nothing here may change a host."""

import pytest

from support import images
from support.site import ROLE, entry_point, sleeper


@pytest.fixture(autouse=True)
def _nothing_changes(site, lab, a_is_joined):
    workers = (site.a, site.b, site.c)
    before = [site.snapshot(name) for name in workers]
    yield
    assert [site.snapshot(name) for name in workers] == before
    assert [name for name in workers if site.tokens(name)] == []
    assert [name for name in workers if lab.node(name)] == [site.a]


def test_check_and_diff_show_a_join_and_an_edit_and_no_secret(site):
    secrets = {
        "kubelet_bootstrap_token": "abcdef.0123456789secret",
        "kubelet_proxy": {"https_proxy": "http://me:proxy-secret@127.0.0.1:1"},
        "containerd_registries": {"127.0.0.1:1": {"username": "me", "password": "registry-secret"}},
    }
    once = {
        site.a: {"kubelet_config": {"maxPods": 33}, "kubelet_labels": {"tier": "gold"}},
        site.b: {**secrets, "kubelet_manifests": {"web": sleeper()}},
    }
    output = site.run(site.a, site.b, args=("--check", "--diff", "-vvv"), once=once).succeeds().output
    for line in (
        "+maxPods: 33",
        "+label tier=gold",
        "+Slice=kubernetes.slice",
        "+++ after: /etc/kubernetes/manifests/web.json",
    ):
        assert line in output
    assert "\n port: 10250" in output, "an edit is shown among the lines that stay"
    assert [word for word in ("0123456789secret", "proxy-secret", "registry-secret") if word in output] == []


def test_every_problem_is_named_at_once(site, lab):
    archive = images.docker("localhost/whole:1")
    lab.sh(site.c, "systemd-run --unit=squatter socat TCP-LISTEN:10250,fork,reuseaddr /dev/null")
    once = {
        site.a: {"kubelet_hostname": "renamed", "kubelet_version": "1.33.4"},
        site.b: {
            "kubelet_extra_args": "--network-plugin=cni",
            "kubelet_cni_config_dir": "net.d",
            "kubelet_data_dir": "/srv\nExecStartPre=/bin/false",
            "kubelet_container_runtime": "docker",
            "kubelet_allow_privileged": True,
            "kubelet_taints": ["dedicated=ci"],
        },
        site.c: {
            "kubelet_hostname": site.a,
            "kubelet_config": {"maxPod": 3},
            "kubelet_node_ip": lab.address(site.b),
            "kubelet_version": "1.30.3",
            "kubelet_seed_images": [
                site.file("cut.tar.gz", images.gzipped(archive)[:-4000]),
                {"src": site.file("whole.tar", archive), "checksum": "sha256:" + "0" * 64},
            ],
        },
    }
    site.run(site.a, site.b, site.c, once=once).fails(
        "a node cannot be renamed",
        "set kubelet_allow_upgrade: true",
        "--network-plugin was removed in 1.24",
        "kubelet_cni_config and kubelet_cni_config_dir: both are set",
        "kubelet_data_dir: holds a line break",
        "cri-dockerd",
        "kubelet_allow_privileged: no longer exists",
        "kubelet_taints[0]: 'dedicated=ci' has no effect",
        f"The node name {site.a} is taken by another machine",
        "unknown key 'maxPod'. Did you mean 'maxPods'?",
        f"kubelet_node_ip: {lab.address(site.b)} is not an address of this host",
        "outside the version skew",
        "cut.tar.gz is truncated",
        "whole.tar has the checksum",
        "something else listens on port 10250",
    )
    lab.sh(site.c, "systemctl stop squatter")


def test_a_control_plane_an_unreachable_server_and_a_wrong_binary_are_refused(site, lab):
    once = {
        site.a: {"kubelet_binary_checksum": "sha256:" + "1" * 64},
        site.b: {"ansible_host": lab.address(lab.control_plane), "kubelet_takeover": True},
        site.c: {"kubelet_api_server": "https://127.0.0.1:1"},
    }
    site.run(site.a, site.b, site.c, args=["--check"], once=once).fails(
        "This is a control-plane host", "cannot reach the API server at https://127.0.0.1:1", "kubelet has the checksum"
    )


def test_two_blank_hosts_cannot_claim_one_name(site):
    once = {name: {"kubelet_hostname": "twin"} for name in (site.b, site.c)}
    site.run(site.b, site.c, args=["--check"], once=once).fails("have the same node name (twin)")


def test_a_survey_reports_settled_unfit_and_unreachable_hosts_without_failing(site):
    once = {site.b: {"kubelet_config": {"maxPod": 3}}, site.c: {"ansible_port": 1}}
    a, b, c = site.survey(site.a, site.b, site.c, once=once).values()
    assert (a["change"], a["node_name"], a["problems"]) == ("none", site.a, [])
    assert (b["change"], len(b["problems"])) == ("join", 1)
    assert not c["reachable"]


def test_a_host_lost_under_a_pool_fails_the_role_even_where_that_is_ignored(site):
    once = {site.c: {"ansible_port": 1, "__kubelet_pool": {"name": "big"}}}
    site.run(site.c, play=[{**ROLE[0], "ignore_unreachable": True}], once=once).fails(
        "The host is unreachable", "Connection refused"
    )


def test_restarting_needs_a_kubelet_of_ours(site):
    site.run(site.b, play=entry_point("restart")).fails("Run the role first")
