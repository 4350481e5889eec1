import pytest

from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._host.containerd.spec import ContainerdSpec
from ansible_collections.muster.kube.plugins.module_utils._host.kubelet.spec import KubeletSpec
from ansible_collections.muster.kube.plugins.module_utils._host.sources import qualified
from support.planning import DEFAULTS


def parse(pool=None, **variables):
    return KubeletSpec.parse({**DEFAULTS, **variables}, pool or {})


def test_the_parsers_own_fallbacks_are_the_roles_defaults():
    bare, given = vars(KubeletSpec.parse({}, {})), vars(parse())
    assert given.pop("settings") == {
        "address": "0.0.0.0",
        "port": 10250,
        "healthzBindAddress": "127.0.0.1",
        "healthzPort": 10248,
    }
    assert bare == {**given, "settings": {}}
    assert ContainerdSpec.parse({}) == ContainerdSpec.parse(DEFAULTS)


@pytest.mark.parametrize(
    ("name", "typed", "clean"),
    [
        ("state", "Absent", "absent"),
        ("version", "v1.34.3", "1.34.3"),
        ("port", "10260", 10260),
        ("register_node", "no", False),
        ("hostname", " Big.Box\r", "big.box"),
        ("node_ip", "10.0.0.5, FD00:0::5", ["10.0.0.5", "fd00::5"]),
        ("cluster_dns", "10.96.0.10", ["10.96.0.10"]),
        ("labels", "a=1,b=true", {"a": 1, "b": True}),
        ("feature_gates", "NodeSwap, Other=false", {"NodeSwap": True, "Other": "no"}),
        ("extra_args", "--a=1 '--b=two words'", ["--a 1", "--b=two words"]),
        ("seed_images", "a.tar,b:1", ["a.tar", {"src": "b:1"}]),
        ("binary", '{"1.34.3": "file:///k"}', {"1.34.3": "/k"}),
        ("config", '{"maxPods": 5}', {"maxPods": 5}),
        ("api_server", "10.0.0.1:6443/", "https://10.0.0.1:6443"),
        ("container_runtime_endpoint", "/run/crio.sock", "unix:///run/crio.sock"),
        ("data_dir", "/srv//kubelet/", "/srv/kubelet"),
        ("binary_checksum", "AB" * 32, "sha256:" + "ab" * 32),
        (
            "proxy",
            {"HTTP_PROXY": "proxy:3128", "no_proxy": "a, b"},
            {"http_proxy": "http://proxy:3128", "no_proxy": ["a", "b"]},
        ),
    ],
)
def test_a_value_as_people_type_it_means_the_clean_one(name, typed, clean):
    assert parse(**{f"kubelet_{name}": typed}) == parse(**{f"kubelet_{name}": clean}) != parse()


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("kubelet_version", 1.3, "quote it"),
        ("kubelet_state", "presnt", "Did you mean 'present'"),
        ("kubelet_port", 70000, "out of range"),
        ("kubelet_node_ip", ["10.0.0.1", "10.0.0.2"], "one family"),
        ("kubelet_node_ip", "10.0.0.1/24", "not an IP address"),
        ("kubelet_data_dir", "/", "below /"),
        ("kubelet_data_dir", "data", "absolute path"),
        ("kubelet_data_dir", "/data\\", "absolute path"),
        ("kubelet_extra_args", ["--v=2\nExecStartPre=x"], "line break"),
        ("kubelet_extra_args", "--a='open", "cannot be split"),
        ("kubelet_extra_args", ["v=2"], "not a flag"),
        ("kubelet_extra_args", ["--node_ip=10.0.0.1"], "Use kubelet_node_ip"),
        ("kubelet_extra_args", "--cni-bin-dir /x", "removed in 1.24"),
        ("kubelet_extra_args", "--cni-conf-dir /x", "removed in 1.24"),
        ("kubelet_extra_args", "--container-runtime=remote", "removed in 1.27"),
        ("kubelet_extra_args", "--pod-infra-container-image=x", "kubelet_sandbox_image"),
        ("kubelet_extra_args", "--register-schedulable", "kubelet_unschedulable"),
        ("kubelet_apply_manifests", True, "no longer exists"),
        ("kubelet_cadvisor_port", 4194, "/metrics/cadvisor"),
        ("kubelet_network_plugin", "cni", "kubelet_cni_config"),
        ("kubelet_tls_cert_file", "a.crt", "both or neither"),
        ("kubelet_kubeconfig", {"cert_file": "a"}, "key_file"),
        ("kubelet_api_server", "http://10.0.0.1", "https://"),
        ("kubelet_bootstrap_token", "with space", "not a token"),
        ("kubelet_binary", {"x86": "k"}, "amd64"),
        ("kubelet_binary_checksum", "md5:abc", "not a checksum"),
        ("kubelet_cni_config", [{"type": "../bridge"}], "cannot name a file"),
        ("kubelet_cni_config", [{"name": "net"}], "not a CNI config"),
        ("kubelet_manifests", {"../x": {}}, "cannot name a file"),
        ("kubelet_manifests", {"x": {"kind": "Deployment"}}, "not a Pod"),
        ("kubelet_feature_gates", ["node swap"], "cannot name a gate"),
        ("kubelet_proxy", {"https_prxy": "x"}, "Did you mean 'https_proxy'"),
        ("containerd_version", "2.2", "all three numbers"),
        ("containerd_archive", "c.tgz", "containerd_version"),
        ("containerd_registries", {"../etc": {}}, "not a registry"),
        ("containerd_registries", {"r": {"username": "me"}}, "both or neither"),
        ("containerd_registries", {"r": {"mirrors": ["https://me:secret@m"]}}, "holds credentials"),
        ("containerd_service_overrides", {"Nice": "1\nUser=x"}, "line break"),
        ("containerd_service_overrides", {"Nice": "1\\"}, "backslash"),
        ("containerd_service_overrides", {"[Unit]": "1"}, "not a directive"),
    ],
)
def test_bad_input_is_refused_by_name(name, value, words):
    with pytest.raises(MusterError) as error:
        KubeletSpec.parse({name: value}, {})
        ContainerdSpec.parse({name: value})
    assert name in str(error.value)
    assert words in str(error.value)
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("name", DEFAULTS)
@pytest.mark.parametrize("value", [1.5, -1, True, "?", ["?", {}], [[None]], {"?": None}, {1: {2: []}}, "{", "[x]"])
def test_no_value_of_any_variable_gives_a_traceback(planner, name, value):
    try:
        planned = planner.plan(**{name: value})
    except MusterError as error:
        assert name in str(error)
    else:
        assert planned.problems or planned.plan.level == "join"


def test_cni_documents_are_named_in_order():
    documents = [{"type": "bridge", "name": "net"}, {"name": "chain", "plugins": []}]
    assert list(parse(kubelet_cni_config=documents).cni_config) == ["11-bridge.conf", "12-chain.conflist"]


def test_a_pool_wins_and_its_keys_are_not_the_hosts_own():
    pool = {"version": "1.33", "labels": {"a": "pool"}, "taints": ["t=pool:NoSchedule"], "state": "absent"}
    spec = parse(
        pool, kubelet_version="1.34", kubelet_labels={"a": "host", "b": "host"}, kubelet_taints=["t:NoSchedule"]
    )
    assert (str(spec.version), spec.state, spec.marks.lines()) == ("1.33", "absent", ["label b=host"])
    assert "state" not in spec.pool


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("busybox", "docker.io/library/busybox:latest"),
        ("team/tool:1", "docker.io/team/tool:1"),
        ("index.docker.io/busybox:1", "docker.io/library/busybox:1"),
        ("localhost/a", "localhost/a:latest"),
        ("reg:5000/a/b:1", "reg:5000/a/b:1"),
        ("r.io/a:1@sha256:" + "0" * 64, "r.io/a@sha256:" + "0" * 64),
        ("Upper:1", None),
        ("--flag", None),
        ("a b", None),
    ],
)
def test_image_names_are_qualified_as_the_kubelet_does(written, name):
    assert qualified(written) == name
