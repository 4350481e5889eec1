"""Kubeconfigs as people really save them all reach the same server as the same user."""

import base64
import json
import os
import tempfile

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._clients.credentials import kubeconfig
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, Unreachable, path
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from support.api_tier import free_ports
from support.fault_proxy import FaultProxy
from support.pki import Authority


@pytest.fixture
def document(api):
    return yaml.safe_load(api.kubeconfig.read_text())


@pytest.fixture
def token(api):
    return yaml.safe_load(api.token_kubeconfig("default", "reader").read_text())["users"][0]["user"]["token"]


READER = "system:serviceaccount:default:reader"


def whoami(**options):
    review = Cluster.connect(options).create("/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
    return review["status"]["userInfo"]["username"]


def refusal(**options):
    with pytest.raises(MusterError) as caught:
        whoami(**options)
    return str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_any_encoding_and_line_end_under_a_path_with_a_tilde_and_spaces(api, tmp_path, encoding, newline):
    (tmp_path / "my config").write_text(api.kubeconfig.read_text(), encoding=encoding, newline=newline)
    assert whoami(kubeconfig="~/my config") == "admin"


def test_several_files_merge_as_kubectl_merges_them_with_paths_relative_to_each(document, tmp_path, monkeypatch):
    (tmp_path / "users").mkdir()
    user = document["users"][0]["user"]
    for field in ("client-certificate", "client-key"):
        (tmp_path / "users" / field).write_bytes(base64.b64decode(user.pop(f"{field}-data")))
        user[field] = field
    (tmp_path / "users/b").write_text(yaml.safe_dump({"users": document.pop("users"), "current-context": "loses"}))
    (tmp_path / "a").write_text(yaml.safe_dump(document))
    (tmp_path / "empty").touch()
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("gone", "empty", "a", "users/b"))
    )
    assert whoami() == "admin"


def test_the_default_file_is_used_and_no_key_is_left_on_disk(api, tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(api.kubeconfig.read_text())
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    assert whoami() == "admin"
    assert list((tmp_path / "scratch").iterdir()) == []


def test_a_token_option_wins_over_the_kubeconfigs_certificate(document, token):
    assert whoami(kubeconfig=document, api_key=f"{token}\n") == READER


def test_host_and_token_need_no_kubeconfig(api, token):
    assert whoami(host=api.url, api_key=token, ca_cert=str(api.directory / "pki/ca.crt")) == READER
    assert whoami(host=api.url.removeprefix("https://"), api_key=token, validate_certs=False) == READER


def test_a_pod_uses_its_service_account(api, token, tmp_path, monkeypatch):
    for name, content in {"token": token, "ca.crt": api.authority.cert, "namespace": "tools"}.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(api.port))
    assert whoami() == READER
    assert Cluster.connect({}).access.namespace == "tools"


def test_a_credential_plugin_is_used_and_its_failure_is_the_error(document, token):
    document["users"][0]["user"] = {"exec": {"command": "echo", "args": [json.dumps({"status": {"token": token}})]}}
    assert whoami(kubeconfig=document) == READER
    document["users"][0]["user"] = {"exec": {"command": "sh", "args": ["-c", "echo please log in >&2; exit 3"]}}
    assert "credential plugin 'sh' exited with 3: please log in" in refusal(kubeconfig=document)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no current context"),
        ("just some words", "is not a kubeconfig"),
        ("users:\n- user: {token: hunter2\n", "is not valid YAML near line"),
        ("current-context: a\ncontexts: 5", "a field is missing or damaged"),
        ("current-context: a\ncontexts: [{name: a, context: {cluster: b}}]", "has no cluster 'b'"),
    ],
)
def test_a_damaged_file_is_refused_without_quoting_it(tmp_path, content, words):
    (tmp_path / "config").write_text(content)
    message = refusal(kubeconfig="~/config")
    assert message.startswith("kubeconfig: ")
    assert words in message
    assert "hunter2" not in message


def test_what_is_missing_is_named(document):
    assert "kubeconfig: /nowhere does not exist" in refusal(kubeconfig="/nowhere")
    assert "kubeconfig: none was given" in refusal()
    assert "context: the kubeconfig has no context 'tset'. Did you mean 'test'?" in refusal(
        kubeconfig=document, context="tset"
    )


def test_a_closed_port_and_a_foreign_certificate_are_told_apart(document, tmp_path):
    with pytest.raises(Unreachable, match="Connection refused"):
        whoami(kubeconfig=document, host=f"127.0.0.1:{free_ports(1)[0]}")
    (tmp_path / "ca").write_text(Authority().cert)
    assert "its certificate is not trusted" in refusal(kubeconfig=document, ca_cert="~/ca")


def test_a_name_stays_one_path_segment(cluster):
    assert cluster.find(path("namespaces", "default?x=")) is None
    with pytest.raises(MusterError, match="cannot name"):
        path("nodes", "")


def test_the_other_servers_of_a_built_cluster_are_tried_when_its_own_is_down(api, document):
    dead = [f"https://127.0.0.1:{port}" for port in free_ports(3)]
    extension = {"name": "muster.kube/servers", "extension": {"servers": [*dead, api.url]}}
    document["clusters"][0]["cluster"].update(server=dead[1], extensions=[{"name": "other"}, extension])
    assert whoami(kubeconfig=document) == "admin"
    assert "Cannot reach the API server" in refusal(kubeconfig=document, host=dead[0])
    extension["extension"]["servers"] = dead
    assert "Cannot reach the API server" in refusal(kubeconfig=document)


def test_the_other_servers_are_tried_when_one_does_not_know_the_user(api, document, token):
    with FaultProxy(api) as broken, FaultProxy(api) as other:
        extension = {"name": "muster.kube/servers", "extension": {"servers": [broken.url, other.url]}}
        document["clusters"][0]["cluster"].update(server=broken.url, extensions=[extension])
        document["users"][0]["user"] = {"token": token}
        broken.expired_tokens.add(token)
        assert whoami(kubeconfig=document).endswith(":reader")
        other.expired_tokens.add(token)
        assert "Renew the kubeconfig's credentials" in refusal(kubeconfig=document)
        assert len(broken.requests + other.requests) < 10
