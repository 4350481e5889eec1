"""muster_cluster as people type it, and the kubeadm configuration that it gives."""

import json

import pytest

from ansible_collections.muster.kube.plugins.module_utils._control_plane.config import overrides
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.kubeadm_config import KubeadmConfig
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.spec import ClusterSpec
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support.candidates import BASE, spec
from support.documentation import mappings_in, yaml_blocks


def kubeadm(**fields):
    return {"kubeadm_config": {"ClusterConfiguration": fields}}


def config(**changes):
    return KubeadmConfig(spec(**changes), Version(1, 34, 3))


def flags(found, component="apiServer"):
    return [(each["name"], each["value"]) for each in found.shared["ClusterConfiguration"][component]["extraArgs"]]


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ({"name": " prod ", "version": "v1.34"}, {}),
        ({"control_plane": {"size": "3", "machines": ["boxes"]}}, {}),
        ({"network": None, "dns": "", "addons": None, "oidc": {}, "audit": "yes", "encrypt_secrets": "True"}, {}),
        ({"adopt": False, "state": "present", "control_plane": {"autohealing": False}}, {}),
        ({"endpoint": "https://K8s.Example.com:6443/"}, {"endpoint": "k8s.example.com"}),
        ({"extra_sans": "a.example, 10.0.0.9"}, {"extra_sans": ["a.example", "10.0.0.9"]}),
        ({"virtual_ip": "10.0.0.9/24"}, {"virtual_ip": "10.0.0.9"}),
        (
            {"network": {"provider": "Addon", "kube_proxy": "no"}},
            {"network": {"provider": "addon", "kube_proxy": False}},
        ),
        ({"dns": {"domain": "Cluster.Local."}}, {}),
        ({"image_repository": "registry.k8s.io/"}, {}),
        (
            kubeadm(apiServer={"extraArgs": {"--v": 2, "profiling": True}}),
            kubeadm(apiServer={"extraArgs": [{"name": "v", "value": "2"}, {"name": "profiling", "value": "true"}]}),
        ),
        (
            {"kubeadm_config": [{"apiVersion": "kubeadm.k8s.io/v1beta4", "kind": "ClusterConfiguration", "a": 1}]},
            kubeadm(a=1),
        ),
    ],
)
def test_input_as_people_type_it_gives_the_clean_result(typed, clean):
    assert spec(**typed) == spec(**clean)


def test_an_ini_inventory_gives_the_declaration_as_text():
    assert ClusterSpec.parse(json.dumps(BASE), has_pools=True) == spec()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"name": None}, "muster_cluster.name: is missing"),
        ({"name": "../prod"}, "name: '../prod' cannot name a cluster"),
        ({"version": 1.34}, "quote it"),
        ({"version": "1.31"}, 'version: 1.31 cannot be built. Use "1.32"'),
        ({"endpont": "a"}, "Did you mean 'endpoint'?"),
        ({"control_plane": {"size": 4}}, "size: 4 is even"),
        ({"control_plane": {"size": 0}}, "size: 0 is not allowed"),
        ({"control_plane": {"machines": None}}, "control_plane.machines: is missing"),
        ({"control_plane": {"windows": ["sat 1-2"]}}, "control_plane.windows[0]: "),
        ({"control_plane": {"healing": {"max_unhealthy": 2}}}, "max_unhealthy: etcd's quorum decides that"),
        ({"control_plane": {"hooks": {"befor_drain": "a.yml"}}}, "Did you mean 'before_drain'?"),
        ({"state": "gone"}, "state: 'gone' is not allowed"),
        ({"backup": {"keep": 0}}, "backup.keep: "),
        ({"backup": {"every": "nightly"}}, "backup.every: 'nightly' is not a duration"),
        ({"backup": "/srv/backups"}, "backup: must be a map"),
        ({"renew_before": "2 months"}, "renew_before: '2 months' is not a duration"),
        ({"endpoint": "k8s.example.com/api"}, "endpoint: 'k8s.example.com/api' is not a host's name"),
        ({"endpoint": "10.0.0.256"}, "is not an IP address"),
        ({"virtual_ip": "fd00::1"}, "virtual_ip: fd00::1 is IPv6"),
        ({"network": {"pod_subnet": "10.96.0.0/12"}}, "10.96.0.0/12 overlaps service_subnet"),
        ({"network": {"pod_subnet": "10.244.1.0/16"}}, "Write 10.244.0.0/16"),
        ({"network": {"pod_subnet": "10.244.0.0"}}, "is not a subnet"),
        ({"network": {"pod_subnet": "10.244.0.0/16,fd00::/56"}}, "or set provider: addon"),
        ({"network": {"service_subnet": "10.0.0.0/29"}}, "from a /12 to a /28"),
        ({"network": {"provider": "routed", "node_subnet": "10.0.0.0/22"}}, "Use a /14"),
        ({"network": {"provider": "routed", "node_subnet": "10.0.0.0/16"}}, "would take 65536 routes"),
        ({"network": {"pod_subnet": "10.244.0.0/25"}}, "smaller than one node's /24"),
        ({"network": {"provider": "calico"}}, "network.provider: 'calico' is not allowed"),
        ({"network": {"kube_proxy": {"mode": "ipvs"}}}, "kube_proxy: has the unknown key 'mode'"),
        ({"dns": {"corefile": "files/Corefile"}}, "Give the Corefile's text"),
        ({"oidc": {"issuer_url": "http://a", "client_id": "k"}}, "oidc.issuer_url: is not an issuer's URL"),
        ({"oidc": {"issuer_url": "https://a"}}, "oidc.client_id: is missing"),
        ({"addons": [{"name": "a"}]}, "addons[0].manifest: is missing"),
        (
            {"addons": [{"name": "a", "manifest": "a"}] * 2},
            "addons[1].name: 'a' is the name of muster_cluster.addons[0]",
        ),
        ({"addons": [{"name": "muster-dns", "manifest": "a"}]}, "a part of the cluster itself"),
        ({"kubeadm_config": {"apiServer": {}}}, "has the unknown key 'apiServer'"),
        (kubeadm(apiVersion="kubeadm.k8s.io/v1beta3"), "must be a ClusterConfiguration of kubeadm.k8s.io/v1beta4"),
        (kubeadm(controlPlaneEndpoint="a"), "controlPlaneEndpoint: is not for kubeadm_config to set. Use endpoint."),
        (kubeadm(etcd={"external": {}}), "External etcd is not supported"),
        (kubeadm(apiServer=None), "ClusterConfiguration.apiServer: must be a map"),
        (kubeadm(apiServer={"extraArgs": {"anonymous-auth": False}}), "the nodes' proxies need it"),
        (kubeadm(etcd={"local": {"extraArgs": {"force-new-cluster": True}}}), "force-new-cluster: is not for"),
    ],
)
def test_a_bad_declaration_is_refused_by_name(change, words):
    with pytest.raises(MusterError) as refusal:
        spec(**change)
    assert words in str(refusal.value)


def test_the_control_plane_takes_pods_only_without_pools():
    assert list(spec().control_plane.marks.taints) == ["node-role.kubernetes.io/control-plane:NoSchedule"]
    assert spec(has_pools=False).control_plane.marks.taints == {}
    assert spec(control_plane={"schedulable": True}).control_plane.marks.taints == {}


def test_the_users_flags_replace_remove_and_add_to_ours():
    given = [{"name": "profiling", "value": "true"}, {"name": "audit-log-maxage", "value": None}]
    given += [{"name": "tls-sni-cert-key", "value": pair} for pair in ("a,b", "c,d")]
    before, after = flags(config()), flags(config(**kubeadm(apiServer={"extraArgs": given})))
    assert set(before) - set(after) == {("profiling", "false"), ("audit-log-maxage", "30")}
    assert set(after) - set(before) == {("profiling", "true"), ("tls-sni-cert-key", "a,b"), ("tls-sni-cert-key", "c,d")}


@pytest.mark.parametrize("empty", [{"extraArgs": {}}, {"extraArgs": []}, {"extraArgs": None}, {"extraVolumes": []}])
def test_an_empty_list_of_the_users_takes_nothing_of_ours_away(empty):
    given = config(**kubeadm(apiServer=empty)).for_host("10.0.0.1", "a", "unix:///socket")
    assert given == config().for_host("10.0.0.1", "a", "unix:///socket")


def test_repeated_flags_of_ours_survive_the_users_other_flags():
    oidc = {"issuer_url": "https://a/", "client_id": "k", "required_claims": {"hd": "a", "ok": True}}
    found = flags(config(oidc=oidc, **kubeadm(apiServer={"extraArgs": {"v": "1"}})))
    assert [value for name, value in found if name.startswith("oidc")] == ["https://a/", "k", "hd=a", "ok=true"]


def test_audit_and_encryption_can_be_left_out():
    plain = config(audit=False, encrypt_secrets=False)
    assert [name for name, _ in flags(plain) if name.startswith(("audit", "encryption"))] == []
    assert plain.files == {}


def test_another_audit_policy_changes_the_api_servers_flags():
    one, other = (KubeadmConfig(spec(audit="a.yml"), Version(1, 34, 3), text) for text in ("one", "other"))
    assert list(one.files.values()) == ["one"]
    assert list(overrides.differences(one.shared, other.shared)) == [
        "ClusterConfiguration.apiServer.extraArgs.audit-policy-file"
    ]


def test_kubeadm_is_told_to_leave_a_changed_add_on_alone():
    changed = config(network={"kube_proxy": {"spec": {}}}, dns={"corefile": ". {}"})
    stored = changed.uploaded(changed.shared)["ClusterConfiguration"]
    assert stored["proxy"] == stored["dns"] == {"disabled": True}
    assert config().uploaded(config().shared) == config().shared


def test_a_patch_merges_containers_and_removes_volumes_by_name():
    pod = {"containers": [{"name": "a", "image": "x", "args": ["1"]}], "volumes": [{"name": "v"}, {"name": "w"}]}
    patch = {"containers": [{"name": "a", "args": ["2"]}], "volumes": [{"name": "v", "$patch": "delete"}]}
    assert overrides.patched(pod, patch) == {
        "containers": [{"name": "a", "image": "x", "args": ["2"]}],
        "volumes": [{"name": "w"}],
    }


@pytest.mark.parametrize("page", ["README.md", "docs/cluster.md"])
def test_the_manuals_declarations_are_accepted(page):
    shown = [each["muster_cluster"] for each in mappings_in(yaml_blocks(page)) if "muster_cluster" in each]
    assert shown
    for declared in shown:
        assert KubeadmConfig(spec(**declared), Version(1, 34, 3)).shared
