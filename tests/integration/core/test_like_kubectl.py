"""A kubeconfig's fields mean to us what they mean to the real kubectl."""

import json
import os
import re
import textwrap

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ansible_collections.muster.kube.plugins.module_utils._agent.checks import probe
from ansible_collections.muster.kube.plugins.module_utils._clients import kubernetes
from ansible_collections.muster.kube.plugins.module_utils._clients.credentials import kubeconfig, kubeconfig_user
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, CredentialsRefused
from support.company import WebProxy
from support.fault_proxy import FaultProxy
from support.kubeconfigs import certificate_fields, encoded, identity
from support.pki import Authority

FIRST, SECOND = (f"system:serviceaccount:default:{name}" for name in ("first", "second"))
DAMAGED = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
CA = "certificate-authority-data"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(kubernetes, "FIRST_CONTACT_PATIENCE", 0)


@pytest.fixture
def admin(api):
    return certificate_fields(*api.authority.issue("root", "system:masters"))


@pytest.mark.parametrize(
    "spell",
    [
        lambda document: json.dumps(document, indent="\t"),
        lambda document: yaml.safe_dump(document) + "---\nsecond: document\n",
        lambda document: yaml.safe_dump(document).replace("work", "2026-01-31").replace("prod", "10:30"),
        lambda document: yaml.safe_dump(document).replace("name: prod", "name:\tprod\t# a tab"),
        lambda document: yaml.safe_dump({**document, "kind": None, "preferences": None, "unknown": {"a": 1}}),
        lambda document: yaml.safe_dump({**document, "users": [*document["users"], {"name": "x", "user": None}]}),
        lambda document: (
            "x: &shared {namespace: a}\n"
            + yaml.safe_dump(document).replace("    user: me", "    user: me\n    <<: *shared")
        ),
    ],
    ids=["JSON with tabs", "two documents", "names like times", "tabs", "odd fields", "an empty user", "anchors"],
)
def test_any_spelling_that_kubectl_reads(desk, spell):
    desk.file.write_text(spell(desk.document()))
    assert desk.both() == "alice"


@pytest.mark.parametrize(
    "fields",
    [
        lambda api: {CA: "\r\n".join(textwrap.wrap(encoded(api.authority.cert), 76))},
        lambda api: {
            CA: encoded(f"# Zertifikat für\n{Authority().cert}{DAMAGED}{api.authority.cert}{api.authority.key}")
        },
        lambda api: {CA: encoded(api.authority.cert.replace("\n", "\r\n"))},
        lambda api: {CA: encoded((api.directory / "pki/apiserver.crt").read_text())},
        lambda api: {CA: None, "insecure-skip-tls-verify": True},
        lambda api: {"server": f"{api.url}/", "certificate-authority": "", "disable-compression": True},
        lambda api: {"server": api.url.replace("https", "HTTPS")},
        lambda api: {"tls-server-name": "localhost"},
    ],
    ids=["wrapped", "a mixed bundle", "CRLF", "the server's own", "insecure", "a slash", "capitals", "another name"],
)
def test_any_cluster_that_kubectl_reaches(api, desk, fields):
    desk.write(cluster=fields(api))
    assert desk.both() == "alice"


def test_the_systems_authorities_count_only_when_the_kubeconfig_names_none(api, desk, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(api.directory / "pki/ca.crt"))
    desk.write(cluster={CA: None})
    assert desk.both() == "alice"
    desk.write(cluster={CA: encoded(Authority().cert)})
    assert "its certificate is not trusted" in desk.both_refuse()


@pytest.mark.parametrize(
    "fields", [{"tls-server-name": "other.invalid"}, {CA: None, "insecure-skip-tls-verify": "false"}], ids=str
)
def test_a_server_that_kubectl_does_not_trust_is_not_trusted(desk, fields):
    desk.write(cluster=fields)
    assert "its certificate is not trusted" in desk.both_refuse()


@pytest.mark.parametrize("position", [0, 1, 2, None])
def test_any_of_several_cas_with_one_name_may_be_the_servers(api, desk, position):
    ca = "".join(api.authority.cert if index == position else Authority().cert for index in range(3))
    desk.write(cluster={CA: encoded(ca)})
    (desk.home / "ca.crt").write_text(ca)
    seen = [
        probe.api_server({"server": api.url, **given}, "node")
        for given in ({"ca": ca}, {"ca_file": str(desk.home / "ca.crt")})
    ]
    if position is None:
        assert all("not trusted" in message for message in (desk.both_refuse(), *(each["error"] for each in seen)))
    else:
        assert desk.both() == "alice"
        assert all("version" in each for each in seen)


def test_one_file_may_hold_the_key_and_the_certificate(api, desk):
    (desk.home / "both.pem").write_text("".join(reversed(api.authority.issue("bob"))))
    desk.write({"client-certificate": "both.pem", "client-key": "missing/../both.pem"})
    assert desk.both() == "bob"


def test_a_key_without_a_certificate_is_ignored(desk, tokens):
    desk.write({"client-key": "missing", "token": tokens["first"]})
    assert desk.both() == FIRST


def test_a_token_file_is_trimmed_and_read_again(desk, tokens, monkeypatch):
    monkeypatch.setattr(kubeconfig_user, "TOKEN_FILE_PERIOD", 0)
    (desk.home / "token").write_text(f" {tokens['first']}\r\n")
    desk.write({"tokenFile": "token"})
    assert desk.both() == FIRST
    cluster = desk.connect()
    assert identity(cluster)["username"] == FIRST
    (desk.home / "token").write_text(tokens["second"])
    assert identity(cluster)["username"] == SECOND
    (desk.home / "token").unlink()
    assert identity(cluster)["username"] == SECOND
    assert "tokenFile of user 'me': cannot read" in desk.both_refuse()


def test_a_token_file_wins_over_a_token_while_it_can_be_read(api, desk, tokens):
    desk.write({"token": tokens["first"], "tokenFile": "token"})
    assert desk.both() == FIRST
    (desk.home / "token").write_text(tokens["second"])
    assert identity(desk.connect())["username"] == SECOND
    # Older kubectls never look at the file.
    if api.cluster.version().minor >= 34:
        assert desk.both() == SECOND


@pytest.mark.parametrize("written", ["as fields", "in the address"])
def test_a_password_is_sent_as_kubectl_sends_it(api, desk, tokens, written):
    class Doorman(FaultProxy):
        def _relay(self, request):
            if request.headers["Authorization"] == f"Basic {encoded('jo:p@ss wörd')}":
                request.headers.replace_header("Authorization", f"Bearer {tokens['first']}")
            super()._relay(request)

    with Doorman(api) as doorman:
        if written == "as fields":
            desk.write({"username": "jo", "password": "p@ss wörd"}, {"server": doorman.url})
        else:
            desk.write(cluster={"server": doorman.url.replace("//", "//jo:p%40ss%20w%C3%B6rd@")})
        assert desk.both() == FIRST
        assert desk.connect().access.server == doorman.url


IMPERSONATION = {
    "as": "zoë",
    "as-uid": "1234",
    "as-groups": ["dev", "a, b"],
    "as-user-extra": {"example.com/team": ["blue", "red"], "100%": ["x"]},
}


def test_impersonation_carries_the_user_the_uid_the_groups_and_the_extras(desk, admin):
    desk.write({**admin, **IMPERSONATION})
    assert desk.both() == "zoë"
    assert identity(desk.connect()) == {
        "username": "zoë",
        "uid": "1234",
        "groups": ["dev", "a, b", "system:authenticated"],
        "extra": IMPERSONATION["as-user-extra"],
    }


def test_impersonation_holds_for_streams_and_for_a_token_option(desk, admin, tokens):
    desk.write({**admin, "as": "nobody"})
    with (
        pytest.raises(kubernetes.ApiError, match='User "nobody" cannot watch'),
        desk.connect().stream("/api/v1/pods?watch=1"),
    ):
        pass
    assert f'User "{FIRST}" cannot impersonate' in desk.refusal(api_key=tokens["first"])


@pytest.mark.parametrize("proxied", [False, True])
def test_plain_http_carries_impersonation_but_no_credentials(api, desk, proxied):
    with WebProxy(api) as plain:
        cluster = {"server": f"http://{plain.address}", "proxy-url": f"http://{plain.address}" if proxied else None}
        desk.write({"token": "hunter2", **IMPERSONATION}, cluster)
        assert desk.both() == "zoë"
        assert [headers["Authorization"] for headers in plain.headers] == [None, None]


def test_a_bare_address_with_no_user_is_plain_http(api, desk):
    with WebProxy(api) as plain:
        desk.file.write_text(
            yaml.safe_dump({**desk.document(cluster={"server": plain.address, CA: None}), "users": []})
        )
        assert desk.both() == "kube-apiserver-kubelet-client"


def encrypted(key):
    lock = serialization.BestAvailableEncryption(b"hunter2")
    loaded = serialization.load_pem_private_key(key.encode(), None)
    return loaded.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock).decode()


OTHER_KEY = Authority().key


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        (CA, "hunter2!", "is not valid base64"),
        (CA, "DATA+OMITTED", "holds no readable PEM certificate"),
        (CA, encoded(Authority().cert)[:200], "holds no readable PEM certificate"),
        (CA, encoded(DAMAGED), "holds no readable PEM certificate"),
        (CA, Authority().cert, "is not valid base64"),
        (CA, ["hunter2"], "must be text"),
        ("certificate-authority", "missing.crt", "cannot read"),
        ("server", "https://jo:hunter2@127.0.0.1:port", "is not an API server's address"),
        ("proxy-url", "ftp://jo:hunter2@127.0.0.1:1", "is not a proxy's address"),
        ("client-certificate-data", encoded("hunter2"), "holds no readable PEM certificate"),
        ("client-key-data", "hunter2", "is not valid base64"),
        ("client-key-data", encoded("hunter2"), "holds no unencrypted PEM key"),
        ("client-key-data", encoded(encrypted(OTHER_KEY)), "holds no unencrypted PEM key"),
        ("client-key-data", encoded(OTHER_KEY), "is not the key of the client certificate"),
        ("client-key", encoded(OTHER_KEY), "where a path belongs"),
        ("token", "hunter2\nhunter2", "holds a line break"),
        ("as-groups", ["dev"], "names nobody to impersonate"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) and not value.startswith(("LS0t", "-----")) else "",
)
def test_a_damaged_field_is_named_and_not_quoted(desk, field, value, words):
    document = desk.document()
    kind, name = ("cluster", "prod") if field.startswith(("certificate", "server", "proxy")) else ("user", "me")
    entry = document[f"{kind}s"][0][kind]
    entry.pop(f"{field}-data", None)
    entry[field] = value
    desk.file.write_text(yaml.safe_dump(document))
    message = desk.both_refuse()
    assert message.startswith(f"kubeconfig: {field} of {kind} '{name}'")
    assert words in message
    assert not re.search("hunter2|LS0t", message)
    assert desk.refusal(from_variables=True) == f"muster_{message}"


def test_an_option_stands_in_for_a_damaged_field_and_is_named_itself(api, desk):
    desk.write(cluster={CA: "garbled!"})
    assert identity(desk.connect(ca_cert=str(api.directory / "pki/ca.crt")))["username"] == "alice"
    assert desk.refusal(ca_cert=str(desk.file)).startswith("ca_cert: holds no readable PEM certificate")


def test_a_key_that_is_too_short_for_openssl_is_refused_by_name(api, desk):
    desk.write(certificate_fields(*api.authority.issue("old", key=rsa.generate_private_key(65537, 1024))))
    assert desk.kubectls_identity()["username"] == "old"
    assert "client-certificate-data of user 'me' has a key or a signature that is too weak" in desk.refusal()


def test_a_redirect_and_an_undefined_user_are_refused_by_name(api, desk, tokens):
    with FaultProxy(api) as moved:
        moved.inject(307, "")
        desk.write(cluster={"server": moved.url})
        assert "A redirect is never followed" in desk.refusal()
    desk.file.write_text(yaml.safe_dump({**desk.document(), "users": []}))
    assert "the kubeconfig has no user 'me'" in desk.refusal()
    assert identity(desk.connect(api_key=tokens["first"]))["username"] == FIRST


def test_a_provider_that_kubectl_has_dropped_is_refused_by_name_or_still_works(desk, tokens):
    desk.write({"auth-provider": {"name": "azure", "config": {"access-token": "hunter2"}}})
    assert "auth-provider of user 'me' is 'azure'" in desk.both_refuse()
    desk.write({"auth-provider": {"name": "gcp", "config": {"access-token": tokens["first"]}}})
    assert identity(desk.connect())["username"] == FIRST
    desk.write({"auth-provider": {"name": "gcp", "config": {"cmd-path": "/nowhere/gcloud"}}})
    assert "gke-gcloud-auth-plugin" in desk.both_refuse()


def test_a_certificate_that_has_expired_says_so(api, desk):
    desk.write(certificate_fields(*api.authority.issue("late", days=-1)))
    assert re.search(r"the client certificate expired at 20\S+Z\. Renew", desk.both_refuse())


def test_a_switched_context_does_not_move_a_running_task_to_another_user(api, desk, tokens):
    desk.write({"token": "revoked"})
    cluster = desk.connect()
    with pytest.raises(CredentialsRefused, match="were revoked"):
        identity(cluster)
    document = desk.document({"token": tokens["first"]})
    document["users"].append({"name": "other", "user": {"token": tokens["second"]}})
    document["contexts"].append({"name": "play", "context": {"cluster": "prod", "user": "other"}})
    desk.file.write_text(yaml.safe_dump({**document, "current-context": "play"}))
    assert identity(cluster)["username"] == FIRST


def test_a_pod_with_an_empty_kubeconfig_uses_its_service_account(api, tokens, tmp_path, monkeypatch):
    for name, content in {"token": tokens["first"], "ca.crt": api.authority.cert}.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    pod = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(api.port), "POD_NAMESPACE": "tools"}
    for name, value in {**pod, "KUBECONFIG": os.devnull}.items():
        monkeypatch.setenv(name, value)
    cluster = Cluster.connect({})
    assert (identity(cluster)["username"], cluster.access.namespace) == (FIRST, "tools")
