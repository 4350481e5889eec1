"""A cluster with a company's CA and OIDC issuer, and the kubeconfigs that distributions and gateways hand out."""

import json
import os
import re
import signal
import stat
import textwrap

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._agent.checks import probe
from ansible_collections.muster.kube.plugins.module_utils._clients import kubernetes
from ansible_collections.muster.kube.plugins.module_utils._clients.credentials import kubeconfig_saving
from support import until
from support.company import NAMES, STATIC_TOKEN, Gateway, WebProxy
from support.fault_proxy import FaultProxy
from support.jobs import Bench, in_background
from support.kubeconfigs import EXEC_V1BETA1, Desk, answers, credential, encoded, identity
from support.stand_in import StandIn

#: Even root then obeys a file's mode.
AS_A_USER = ("setpriv", "--bounding-set=-dac_override,-dac_read_search") if os.geteuid() == 0 else ()


@pytest.fixture(scope="module")
def api(company):
    return company


@pytest.fixture(scope="module")
def cluster(company):
    return company.cluster


@pytest.fixture(scope="module")
def issuer(company, tmp_path_factory):
    desk = Desk(company, tmp_path_factory.mktemp("issuer"))
    desk.write({"token": company.issuer.id_token(600)})
    until(lambda: desk.kubectl().returncode == 0, "the API server has the issuer's keys")
    return company.issuer


def saved(file):
    return yaml.safe_load(file.read_text())["users"][0]["user"]["auth-provider"]["config"]


@pytest.mark.parametrize("trusted", ["root", "intermediate", "leaf"])
def test_any_link_of_the_servers_chain_may_be_the_ca(api, desk, trusted):
    ca = {"root": api.root.cert, "intermediate": api.intermediate.cert, "leaf": api.leaf}[trusted]
    server = f"https://localhost:{api.port}"
    desk.write(cluster={"server": server, "certificate-authority-data": encoded(ca)})
    assert desk.both() == "alice"
    assert "version" in probe.api_server({"server": server, "ca": ca}, "node")


def test_another_intermediate_of_the_same_root_is_not_trusted(api, desk, monkeypatch):
    monkeypatch.setattr(kubernetes, "FIRST_CONTACT_PATIENCE", 0)
    ca, server = api.root.intermediate("company-issuing-ca").cert, f"https://localhost:{api.port}"
    desk.write(cluster={"server": server, "certificate-authority-data": encoded(ca)})
    assert "not trusted" in desk.both_refuse()
    assert "not trusted" in probe.api_server({"server": server, "ca": ca}, "node")["error"]


@pytest.mark.parametrize("distribution", ["k3s", "RKE2"])
def test_what_k3s_and_rke2_write(api, desk, distribution):
    """The client certificate is followed by its CA. RKE2's CA data may be a whole chain, after a rotation."""
    cert, key = api.authority.issue("system:admin", "system:masters")
    ca = api.authority.cert if distribution == "k3s" else api.intermediate.cert + api.root.cert + api.authority.cert
    desk.file.write_text(
        textwrap.dedent(f"""\
        apiVersion: v1
        clusters:
        - cluster:
            certificate-authority-data: {encoded(ca)}
            server: {api.url}
          name: default
        contexts:
        - context:
            cluster: default
            user: default
          name: default
        current-context: default
        kind: Config
        preferences: {{}}
        users:
        - name: default
          user:
            client-certificate-data: {encoded(cert + api.authority.cert)}
            client-key-data: {encoded(key)}
        """)
    )
    assert desk.both() == "system:admin"


def test_what_microk8s_writes(api, desk):
    desk.file.write_text(
        textwrap.dedent(f"""\
        apiVersion: v1
        kind: Config
        clusters:
        - cluster:
            certificate-authority-data: {encoded(api.authority.cert)}
            server: {api.url}
          name: microk8s-cluster
        contexts:
        - context: {{cluster: microk8s-cluster, user: admin}}
          name: microk8s
        current-context: microk8s
        preferences: {{}}
        users:
        - name: admin
          user:
            token: {STATIC_TOKEN}

        """)
    )
    assert desk.both() == "admin"


def test_what_eks_writes(api, desk, monkeypatch):
    arn = "arn:aws:eks:eu-west-1:123456789012:cluster/prod"
    answer = credential(token=STATIC_TOKEN, expirationTimestamp="2099-01-01T00:00:00Z")
    desk.script("bin/aws", f'[ "$AWS_PROFILE $3 $4 $6" = "ops eks get-token prod" ] && echo \'{answer}\'')
    monkeypatch.setenv("PATH", f"{desk.home}/bin{os.pathsep}{os.environ['PATH']}")
    desk.file.write_text(
        textwrap.dedent(f"""\
        apiVersion: v1
        kind: Config
        clusters:
        - cluster:
            certificate-authority-data: {encoded(api.root.cert)}
            server: https://{NAMES[2].replace("0a1b2c", "0A1B2C")}
          name: {arn}
        contexts:
        - context:
            cluster: {arn}
            user: {arn}
          name: {arn}
        current-context: {arn}
        users:
        - name: {arn}
          user:
            exec:
              apiVersion: {EXEC_V1BETA1}
              args: [--region, eu-west-1, eks, get-token, --cluster-name, prod, --output, json]
              command: aws
              env:
              - name: AWS_PROFILE
                value: ops
        """)
    )
    with WebProxy(api) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{proxy.address}")
        assert desk.both() == "admin"
        assert [target.lower() for target in proxy.targets] == [f"{NAMES[2]}:443"] * 2


def test_what_rancher_writes(api, desk):
    token = "kubeconfig-user-x7k2p:9c4vq8hz"
    folded = "\\\n              ".join(textwrap.wrap(encoded(api.authority.cert.strip()), 62))
    with Gateway(api, "/k8s/clusters/c-m-4x9z", {token: STATIC_TOKEN}) as gateway:
        desk.file.write_text(
            textwrap.dedent(f"""\
        apiVersion: v1
        kind: Config
        clusters:
        - name: "prod"
          cluster:
            server: "{gateway.url}/k8s/clusters/c-m-4x9z"
            certificate-authority-data: "{folded}"

        users:
        - name: "prod"
          user:
            token: "{token}"

        contexts:
        - name: "prod"
          context:
            user: "prod"
            cluster: "prod"

        current-context: "prod"
        """)
        )
        assert desk.both() == "admin"


def test_what_teleport_writes(api, desk):
    cert, key = api.authority.issue("tess")
    (desk.home / "answer").write_text(credential(clientCertificateData=cert, clientKeyData=key))
    tsh = desk.script("bin/tsh", '[ "$1 $2" = "kube credentials" ] && cat ~/answer')
    desk.file.write_text(
        textwrap.dedent(f"""\
        apiVersion: v1
        kind: Config
        clusters:
        - cluster:
            certificate-authority-data: {encoded(api.intermediate.cert)}
            server: {api.url}
            tls-server-name: {NAMES[1]}
          name: teleport.invalid
        contexts:
        - context:
            cluster: teleport.invalid
            extensions:
            - extension: prod
              name: teleport.kube.name
            user: teleport.invalid-prod
          name: teleport.invalid-prod
        current-context: teleport.invalid-prod
        users:
        - name: teleport.invalid-prod
          user:
            exec:
              apiVersion: {EXEC_V1BETA1}
              args: [kube, credentials, --kube-cluster=prod, --teleport-cluster=teleport.invalid]
              command: {tsh}
              env: null
              interactiveMode: IfAvailable
              provideClusterInfo: false
        """)
    )
    assert desk.both() == "tess"


@pytest.mark.parametrize("secret_in_form", [False, True])
def test_we_and_kubectl_take_turns_at_a_single_use_refresh_token(desk, issuer, secret_in_form):
    desk.write(issuer.log_in())
    # Such a token is accepted by the server, and is already due to be refreshed.
    issuer.lifetime, issuer.secret_in_form = 10, secret_in_form
    for _turn in range(2):
        assert desk.both() == "olive"
        assert saved(desk.file)["refresh-token"] == issuer.refresh_token
    assert issuer.refreshes >= 4


def test_a_running_task_refreshes_with_the_token_that_kubectl_saved_meanwhile(desk, issuer):
    desk.write(issuer.log_in())
    issuer.lifetime = 10
    cluster = desk.connect()
    assert identity(cluster) == desk.kubectls_identity() == identity(cluster)
    assert issuer.refreshes >= 3


def test_a_token_that_is_good_or_not_needed_is_left_alone(api, desk, issuer):
    desk.write(issuer.log_in(id_token=issuer.id_token(600)))
    assert (desk.both(), issuer.refreshes) == ("olive", 0)
    desk.write({**issuer.log_in(), "token": STATIC_TOKEN})
    assert (desk.both(), issuer.refreshes) == ("admin", 0)
    desk.write(issuer.log_in())
    assert (identity(desk.connect(api_key=STATIC_TOKEN))["username"], issuer.refreshes) == ("admin", 0)


@pytest.mark.parametrize("shape", ["no id-token", "a CA file", "the system's CA", "a redirect", "a lasting token"])
def test_other_shapes_of_an_oidc_user(desk, issuer, monkeypatch, shape):
    ca = desk.home / "issuer.crt"
    ca.write_text(issuer.authority.cert)
    if shape == "the system's CA":
        monkeypatch.setenv("SSL_CERT_FILE", str(ca))
    changes = {
        "no id-token": {"id_token": None},
        "a CA file": {"idp_certificate_authority_data": None, "idp_certificate_authority": str(ca)},
        "the system's CA": {"idp_certificate_authority_data": None},
        "a redirect": {"idp_issuer_url": f"{issuer.url}/moved/"},
    }
    for client in (lambda: identity(desk.connect()), desk.kubectls_identity):
        desk.write(issuer.log_in(**changes.get(shape, {})))
        issuer.left_out = ["refresh_token"] if shape == "a lasting token" else []
        assert (client()["username"], issuer.refreshes) == ("olive", 1)
        assert saved(desk.file)["refresh-token"] == issuer.refresh_token


def test_tasks_that_start_together_refresh_once(desk, issuer):
    desk.write(issuer.log_in())
    assert answers(*(desk.start_task() for _ in range(8))) == ["olive"] * 8
    assert (desk.kubectls_identity()["username"], issuer.refreshes) == ("olive", 1)


@pytest.mark.parametrize("form", ["YAML", "JSON"])
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_saving_changes_only_the_tokens_in_the_file_that_holds_the_user(desk, issuer, form, link):
    document = desk.document(issuer.log_in())
    tricky = {"command": "x", "apiVersion": EXEC_V1BETA1, "args": ["y", "1e3", "0o7", "2026-01-31", "10:30", "é", "no"]}
    users = {"users": [*document.pop("users"), {"name": "n", "user": {"exec": tricky}}]}
    real = desk.home / "real"
    real.write_text(json.dumps(users) if form == "JSON" else yaml.safe_dump(users, default_style='"'))
    real.chmod(0o640)
    getattr(desk.file, link)(real)
    (desk.home / "first").write_text(first := yaml.safe_dump(document))

    def view():
        done = desk.kubectl("config", "view", "--raw", "-ojson")
        assert done.returncode == 0, done.stderr
        return re.sub(r'"(id|refresh)-token": "[^"]+"', "", done.stdout)

    before = view()
    assert identity(desk.connect(kubeconfig=f"{desk.home}/first:{desk.file}"))["username"] == "olive"
    assert saved(real)["refresh-token"] == issuer.refresh_token
    assert view() == before
    assert (desk.file.samefile(real), stat.S_IMODE(real.stat().st_mode)) == (True, 0o640)
    assert real.read_text().startswith("{") == (form == "JSON")
    assert (desk.home / "first").read_text() == first
    assert {file.name for file in desk.home.iterdir()} - {".kube"} == {"config", "first", "real"}


def test_a_token_is_not_spent_when_its_successor_cannot_be_saved(desk, issuer):
    assert "could not be saved: the kubeconfig is not a file" in desk.refusal(kubeconfig=desk.document(issuer.log_in()))
    assert issuer.refreshes == 0
    desk.write(issuer.log_in())
    desk.file.chmod(0o400)
    (message,) = answers(desk.start_task(*AS_A_USER))
    assert re.search(
        r"user 'me' has an id-token that expired at 20\S+Z, and it was not refreshed.* is read-only", message
    )
    assert issuer.refreshes == 0


def test_a_token_is_saved_in_a_closed_directory_and_past_a_dead_kubectls_lock(desk, issuer, monkeypatch):
    desk.write(issuer.log_in())
    desk.home.chmod(0o500)
    said = answers(desk.start_task(*AS_A_USER))
    desk.home.chmod(0o700)
    assert (said, saved(desk.file)["refresh-token"]) == (["olive"], issuer.refresh_token)
    monkeypatch.setattr(kubeconfig_saving, "KUBECTL_LOCK_PATIENCE", 0.1)
    desk.write(issuer.log_in())
    (desk.home / "config.lock").touch()
    identity(desk.connect())
    assert saved(desk.file)["refresh-token"] == issuer.refresh_token
    assert (desk.home / "config.lock").exists()


def test_a_task_that_is_interrupted_while_it_refreshes_still_saves_the_token(desk, issuer):
    desk.write(issuer.log_in())
    task = desk.start_task()
    issuer.on_refresh = task.terminate
    answers(task)
    assert (task.returncode, saved(desk.file)["refresh-token"]) == (-signal.SIGTERM, issuer.refresh_token)


def test_a_change_made_during_the_refresh_and_a_reply_without_an_id_token_lose_nothing(desk, issuer):
    desk.write(issuer.log_in())
    issuer.left_out = ["id_token"]
    issuer.on_refresh = lambda: desk.kubectl("config", "set-context", "work", "--namespace=tools")
    assert "the issuer sent no new one" in desk.refusal()
    assert (saved(desk.file)["refresh-token"], desk.connect().access.namespace) == (issuer.refresh_token, "tools")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"refresh_token": "hunter2"}, "refused to refresh it (invalid_grant: ******** is spent). Log in again."),
        ({"client_secret": "hunter2"}, "refused to refresh it (invalid_client)"),
        ({"refresh_token": None}, "it has no refresh-token"),
        ({"client_id": None}, "auth-provider.config.client-id of user 'me' is missing"),
        ({"idp_certificate_authority_data": None}, "its certificate is not trusted"),
        ({"idp_certificate_authority_data": "garbled!"}, "idp-certificate-authority-data of user 'me' is not valid"),
        ({"idp_issuer_url": "https://127.0.0.1:1"}, "its issuer cannot be reached at https://127.0.0.1:1/"),
        ({"idp_issuer_url": "issuer"}, "Check idp-issuer-url"),
    ],
    ids=lambda value: "" if isinstance(value, str) else str(value),
)
def test_a_refresh_that_fails_says_why_and_changes_nothing(desk, issuer, changes, words):
    desk.write(issuer.log_in(**changes))
    before = desk.file.read_bytes()
    message = desk.both_refuse()
    assert words in message
    assert "hunter2" not in message
    assert desk.file.read_bytes() == before


@pytest.mark.parametrize("kind", ["says when", "is opaque"])
def test_a_token_that_expires_in_the_middle_of_a_log_is_named_as_the_cause(api, desk, issuer, namespace, kind):
    class ExpiresForLogs(FaultProxy):
        """The server checks a token once for each request, so a watch that is open outlasts it."""

        ended = None

        def _relay(self, request):
            if self.ended and "/log?" in request.path:
                request.headers.replace_header("Authorization", f"Bearer {self.ended}")
            super()._relay(request)

    bench, lines = Bench(api.cluster, desk.file, namespace, image="busybox:1"), []
    bench.grant("runner")
    token = yaml.safe_load(api.token_kubeconfig(namespace, "runner").read_text())["users"][0]["user"]["token"]
    with StandIn(api) as stand_in, ExpiresForLogs(api) as proxy:
        desk.write({"token": token}, {"server": proxy.url})
        until(lambda: not bench.info().get("failed"), "the grant is in force")
        pending = in_background(bench.job, env={"HOLD": 1, "SAY": "begun"}, lines=lines)
        until(lambda: "work | begun" in lines, "the log is followed")
        proxy.ended = issuer.id_token(-600) if kind == "says when" else "ended"
        if kind == "says when":
            desk.write({"token": proxy.ended}, {"server": proxy.url})
        stand_in.release(namespace, "work")
        result = pending.result()
    said = " ".join([*result["warnings"], result.get("msg", "")])
    assert ("the token expired at 20" if kind == "says when" else "the credentials have expired") in said
    assert "too slowly" not in said
